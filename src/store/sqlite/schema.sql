CREATE TABLE tasks (
    -- Working, paused and finished tasks each have a range of places, filled in the order of
    -- writing. So the table itself is the queue that retention takes from.
    place INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    owner BLOB NOT NULL,
    context TEXT NOT NULL,
    state INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    listed INTEGER NOT NULL,
    alias BLOB,
    revision INTEGER NOT NULL,
    size INTEGER NOT NULL,
    -- Null unless the body is in a file of `segments`.
    segment INTEGER,
    start INTEGER,
    digest INTEGER,
    -- Null when it is there, or in `pieces`.
    body BLOB
);
CREATE INDEX tasks_by_context ON tasks (owner, context, updated, state) WHERE listed;
-- A caller without an identity lists only by context.
CREATE INDEX tasks_by_owner ON tasks (owner, updated, state)
    WHERE listed AND owner != x'00000000000000000000000000000000';
CREATE INDEX tasks_by_alias ON tasks (alias, updated) WHERE alias IS NOT NULL;

CREATE TABLE pieces (place INTEGER NOT NULL, bytes BLOB NOT NULL);
CREATE INDEX pieces_by_place ON pieces (place);

CREATE TABLE segments (
    -- The number in the file's name.
    id INTEGER PRIMARY KEY,
    size INTEGER NOT NULL,
    begun INTEGER NOT NULL,
    -- The place of its last task.
    last INTEGER NOT NULL
);

CREATE TABLE entries (
    key TEXT NOT NULL UNIQUE,
    expires INTEGER NOT NULL,
    -- When it expires or, if it does not, when it was written.
    time INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    body BLOB NOT NULL
);
CREATE INDEX entries_by_time ON entries (expires, time);
