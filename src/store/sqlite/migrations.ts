/** Step n takes a database from format version n to n + 1. A released step never changes. */
export const MIGRATIONS: readonly string[] = [
  `
  CREATE TABLE threads (
    key INTEGER PRIMARY KEY AUTOINCREMENT, -- Also names the thread's log, which may outlive it.
    id TEXT NOT NULL UNIQUE,
    head INTEGER NOT NULL,
    owner TEXT,
    epoch INTEGER NOT NULL,
    open_turn TEXT,
    cut_short INTEGER NOT NULL DEFAULT 0,
    tokens INTEGER NOT NULL DEFAULT 0,
    listed INTEGER NOT NULL,
    archived INTEGER NOT NULL,
    subagent INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    recency_at INTEGER NOT NULL,
    source_kind TEXT NOT NULL,
    provider TEXT NOT NULL,
    cwd TEXT NOT NULL,
    project_id TEXT,
    parent_id TEXT,
    root_id TEXT,
    edge TEXT,
    name TEXT,
    preview TEXT NOT NULL,
    git_info TEXT,
    identity TEXT NOT NULL,
    brief TEXT NOT NULL,
    settings TEXT NOT NULL,
    agent_status TEXT
  ) STRICT;
  CREATE INDEX threads_by_creation ON threads (archived, subagent, created_at) WHERE listed = 1;
  CREATE INDEX threads_by_update ON threads (archived, subagent, updated_at) WHERE listed = 1;
  CREATE INDEX threads_by_recency ON threads (archived, subagent, recency_at) WHERE listed = 1;
  CREATE INDEX threads_by_cwd ON threads (cwd, archived, subagent, created_at) WHERE listed = 1;
  CREATE INDEX threads_by_project ON threads (project_id, archived, subagent, created_at) WHERE project_id IS NOT NULL;
  CREATE INDEX threads_by_parent ON threads (parent_id, archived, subagent, created_at) WHERE parent_id IS NOT NULL;
  CREATE INDEX threads_by_root ON threads (root_id) WHERE root_id IS NOT NULL;

  CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    log INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    kind TEXT NOT NULL,
    item_type TEXT,
    turn_id TEXT,
    body TEXT NOT NULL
  ) STRICT;
  CREATE INDEX entries_in_order ON entries (log, seq, kind);
  CREATE INDEX entries_by_turn ON entries (turn_id, seq) WHERE turn_id IS NOT NULL;

  CREATE TABLE segments (
    thread INTEGER NOT NULL,
    lo INTEGER NOT NULL,
    hi INTEGER NOT NULL,
    log INTEGER NOT NULL,
    PRIMARY KEY (thread, lo)
  ) STRICT, WITHOUT ROWID;
  CREATE INDEX segments_by_log ON segments (log, lo, hi);

  CREATE TABLE blobs (id INTEGER PRIMARY KEY, hash TEXT NOT NULL UNIQUE, uses INTEGER NOT NULL) STRICT;
  CREATE TABLE blob_values (id INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT;

  CREATE TABLE inbox (
    position INTEGER PRIMARY KEY,
    thread INTEGER NOT NULL,
    id TEXT NOT NULL,
    wakes INTEGER NOT NULL,
    body TEXT NOT NULL
  ) STRICT;
  CREATE INDEX inbox_by_thread ON inbox (thread, id);

  CREATE TABLE projects (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    position INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    fields TEXT NOT NULL
  ) STRICT;
  CREATE TABLE project_keys (key TEXT PRIMARY KEY, project_id TEXT NOT NULL) STRICT, WITHOUT ROWID;

  CREATE VIRTUAL TABLE message_index USING fts5 (
    words, content = '', contentless_delete = 1, detail = none, tokenize = 'trigram case_sensitive 1'
  );
  CREATE TABLE message_index_progress (entry_id INTEGER NOT NULL) STRICT;
  INSERT INTO message_index_progress VALUES (0);
  CREATE TRIGGER unindex_message AFTER DELETE ON entries
    WHEN old.item_type IN ('userMessage', 'agentMessage')
    BEGIN DELETE FROM message_index WHERE rowid = old.id; END;
  -- SQLite hands out the id of a deleted last row again.
  CREATE TRIGGER rewind_message_index AFTER DELETE ON entries
    WHEN NOT EXISTS (SELECT 1 FROM entries WHERE id > old.id)
    BEGIN UPDATE message_index_progress SET entry_id = min(entry_id, (SELECT coalesce(max(id), 0) FROM entries)); END;
  `,
  `
  ALTER TABLE threads ADD COLUMN spending TEXT;
  CREATE TABLE requests (
    id TEXT PRIMARY KEY,
    thread INTEGER NOT NULL,
    asked_at INTEGER NOT NULL,
    body TEXT NOT NULL,
    decision TEXT
  ) STRICT;
  CREATE INDEX requests_by_thread ON requests (thread);
  CREATE TABLE tasks (
    owner_id TEXT NOT NULL,
    key TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    call_id TEXT,
    agent_id TEXT NOT NULL,
    status TEXT NOT NULL,
    outcome TEXT,
    turns TEXT NOT NULL,
    PRIMARY KEY (owner_id, key)
  ) STRICT;
  CREATE INDEX tasks_by_agent ON tasks (agent_id);
  CREATE INDEX tasks_by_call ON tasks (owner_id, call_id) WHERE call_id IS NOT NULL;
  CREATE TABLE steps (
    job_id TEXT NOT NULL,
    key TEXT NOT NULL,
    result TEXT NOT NULL,
    PRIMARY KEY (job_id, key)
  ) STRICT;
  CREATE INDEX threads_of_custom_source ON threads (key) WHERE source_kind = 'unknown';
  `,
];
