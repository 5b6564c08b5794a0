-- Whoever has failed an attention check is left out, unless the owner has decided about them.
INSERT INTO exclusions (annotator, excluded, reason, decided_at)
SELECT annotator, 1, 'failed an attention check', min(ended_at) FROM trials
WHERE NOT passed AND annotator NOT IN (SELECT annotator FROM exclusions)
GROUP BY annotator;
