-- Times are seconds since 1970, and lists and objects are JSON.

-- What must not change once there are ratings: each system's settings, and the scale.
CREATE TABLE systems (name TEXT PRIMARY KEY, settings TEXT NOT NULL);
CREATE TABLE scale (low INTEGER NOT NULL, high INTEGER NOT NULL);

-- One browser of one annotator. Its id is the hash of the browser's secret.
CREATE TABLE visits (
    id TEXT PRIMARY KEY,
    annotator TEXT NOT NULL,
    consented_at REAL NOT NULL,
    waiting_until REAL,
    found_nobody INTEGER NOT NULL DEFAULT 0,
    finished_at REAL
);

-- Side 0 writes the messages at even positions.
CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    system TEXT NOT NULL REFERENCES systems,
    personas TEXT NOT NULL,
    min_exchanges INTEGER NOT NULL,
    bot_side INTEGER,
    closed INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,
    started_at REAL NOT NULL,
    active_at REAL NOT NULL
);

CREATE TABLE messages (
    conversation TEXT NOT NULL REFERENCES conversations,
    position INTEGER NOT NULL,
    text TEXT NOT NULL,
    shown TEXT NOT NULL,
    details TEXT NOT NULL,
    sent_at REAL NOT NULL,
    PRIMARY KEY (conversation, position)
);

-- An annotator's place in a conversation. `good` and `bad` list positions of the partner's messages.
CREATE TABLE seats (
    number INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL REFERENCES conversations,
    side INTEGER NOT NULL,
    visit TEXT NOT NULL REFERENCES visits,
    annotator TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'open' CHECK (status IN ('open', 'rated', 'abandoned', 'cut short')),
    score INTEGER,
    good TEXT,
    bad TEXT,
    ended_at REAL,
    UNIQUE (conversation, side)
);
CREATE INDEX seats_of_visit ON seats (visit);
CREATE INDEX seats_of_annotator ON seats (annotator);
CREATE UNIQUE INDEX one_open_seat ON seats (visit) WHERE status = 'open';
