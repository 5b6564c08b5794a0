-- The step from version 1 to version 2. `schema.sql` explains each table.

ALTER TABLE visits ADD COLUMN link TEXT NOT NULL DEFAULT '{}';
ALTER TABLE visits ADD COLUMN code_given_at REAL;
ALTER TABLE seats ADD COLUMN reason TEXT;
ALTER TABLE seats ADD COLUMN answers TEXT NOT NULL DEFAULT '{}';
CREATE INDEX visits_of_annotator ON visits (annotator);
CREATE INDEX systems_of_conversations ON conversations (id, system, failures);

CREATE TABLE study_values (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE exclusions (
    number INTEGER PRIMARY KEY,
    annotator TEXT NOT NULL,
    excluded INTEGER NOT NULL,
    reason TEXT NOT NULL,
    decided_at REAL NOT NULL
);
CREATE VIEW excluded AS
SELECT annotator, reason FROM exclusions
WHERE excluded AND number IN (SELECT max(number) FROM exclusions GROUP BY annotator);

CREATE TABLE failed_replies (
    number INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL REFERENCES conversations,
    cause TEXT NOT NULL,
    failed_at REAL NOT NULL
);

CREATE TABLE reply_times (system TEXT NOT NULL, seconds REAL NOT NULL);
CREATE INDEX reply_times_in_order ON reply_times (system, seconds);
CREATE TRIGGER note_reply_time AFTER INSERT ON messages
WHEN json_extract(new.details, '$.seconds') IS NOT NULL BEGIN
    INSERT INTO reply_times SELECT system, json_extract(new.details, '$.seconds')
    FROM conversations WHERE id = new.conversation;
END;

CREATE TABLE chat_efforts (
    seat INTEGER PRIMARY KEY REFERENCES seats,
    chat_seconds REAL NOT NULL,
    writing_seconds REAL NOT NULL,
    rating_seconds REAL NOT NULL,
    messages INTEGER NOT NULL,
    characters INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    repeats INTEGER NOT NULL
);
CREATE VIEW measured_chat_efforts AS
SELECT
    seat.number AS seat,
    total(min(said.sent_at - coalesce(prior.sent_at, chat.started_at), 180)),
    total(min(own.sent_at - coalesce(prior.sent_at, chat.started_at), 180)),
    iif(seat.status = 'rated', min(seat.ended_at - max(said.sent_at), 180), 0),
    count(own.text),
    total(length(own.text)),
    total(length(CAST(own.text AS BLOB))),
    total(EXISTS (
        SELECT 1 FROM seats AS place JOIN messages AS earlier USING (conversation)
        WHERE place.number IN (seat.number, (
            SELECT max(number) FROM seats WHERE annotator = seat.annotator AND number < seat.number
        ))
        AND earlier.position % 2 = place.side
        AND (place.number < seat.number OR earlier.position < own.position)
        AND earlier.text = own.text COLLATE NOCASE
    ))
FROM seats AS seat
JOIN conversations AS chat ON chat.id = seat.conversation
JOIN messages AS said ON said.conversation = chat.id
LEFT JOIN messages AS prior ON prior.conversation = chat.id AND prior.position = said.position - 1
LEFT JOIN messages AS own ON own.rowid = said.rowid AND said.position % 2 = seat.side
WHERE seat.status != 'open'
GROUP BY seat.number;
CREATE TRIGGER note_chat_effort AFTER UPDATE OF status ON seats BEGIN
    REPLACE INTO chat_efforts SELECT * FROM measured_chat_efforts WHERE seat = new.number;
END;

CREATE TABLE units (id TEXT PRIMARY KEY, messages TEXT NOT NULL, replies TEXT NOT NULL);

CREATE TABLE trials (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    visit TEXT NOT NULL REFERENCES visits,
    annotator TEXT NOT NULL,
    unit TEXT NOT NULL REFERENCES units,
    swapped INTEGER NOT NULL,
    item TEXT,
    system TEXT REFERENCES systems,
    rival TEXT REFERENCES systems,
    characters INTEGER NOT NULL,
    status TEXT NOT NULL DEFAULT 'open' CHECK (status IN ('open', 'rated', 'abandoned', 'cut short')),
    reason TEXT,
    answers TEXT,
    passed INTEGER,
    started_at REAL NOT NULL,
    active_at REAL NOT NULL,
    ended_at REAL
);
CREATE INDEX trials_of_annotator ON trials (annotator);
CREATE UNIQUE INDEX one_open_trial ON trials (visit) WHERE status = 'open';

-- Version 1 gave the code to all who finished, and showed every reply in the common spelling.
UPDATE visits SET code_given_at = finished_at;
INSERT INTO study_values SELECT 'common_spelling', 'true'
WHERE EXISTS (SELECT 1 FROM seats WHERE status = 'rated');

INSERT INTO reply_times SELECT system, json_extract(details, '$.seconds') AS seconds
FROM messages JOIN conversations ON conversation = id WHERE seconds IS NOT NULL;
INSERT INTO chat_efforts SELECT * FROM measured_chat_efforts;
