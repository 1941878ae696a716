/** Step n takes a database from format version n to n + 1. A released step never changes. */
export const MIGRATIONS: readonly string[] = [
  `
  CREATE EXTENSION IF NOT EXISTS pg_trgm;
  CREATE FUNCTION instr(text, text) RETURNS integer IMMUTABLE PARALLEL SAFE RETURN strpos($1, $2);

  CREATE TABLE threads (
    key bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    id text COLLATE "C" NOT NULL UNIQUE,
    head bigint NOT NULL,
    owner text,
    epoch bigint NOT NULL,
    open_turn text,
    cut_short integer NOT NULL DEFAULT 0,
    tokens bigint NOT NULL DEFAULT 0,
    listed integer NOT NULL,
    archived integer NOT NULL,
    subagent integer NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    recency_at bigint NOT NULL,
    source_kind text NOT NULL,
    provider text NOT NULL,
    cwd text COLLATE "C" NOT NULL,
    project_id text COLLATE "C",
    parent_id text COLLATE "C",
    root_id text COLLATE "C",
    edge text,
    name text,
    preview text NOT NULL,
    git_info text,
    identity text NOT NULL,
    brief text NOT NULL,
    settings text NOT NULL,
    agent_status text
  );
  CREATE INDEX threads_by_creation ON threads (archived, subagent, created_at, key) WHERE listed = 1;
  CREATE INDEX threads_by_update ON threads (archived, subagent, updated_at, key) WHERE listed = 1;
  CREATE INDEX threads_by_recency ON threads (archived, subagent, recency_at, key) WHERE listed = 1;
  CREATE INDEX threads_by_cwd ON threads (cwd, archived, subagent, created_at, key) WHERE listed = 1;
  CREATE INDEX threads_by_project ON threads (project_id, archived, subagent, created_at, key) WHERE project_id IS NOT NULL;
  CREATE INDEX threads_by_parent ON threads (parent_id, archived, subagent, created_at, key) WHERE parent_id IS NOT NULL;
  CREATE INDEX threads_by_root ON threads (root_id) WHERE root_id IS NOT NULL;

  CREATE TABLE entries (
    id bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    log bigint NOT NULL,
    seq bigint NOT NULL,
    kind text NOT NULL,
    item_type text,
    turn_id text COLLATE "C",
    body text NOT NULL
  );
  CREATE UNIQUE INDEX entries_in_order ON entries (log, seq);
  CREATE INDEX entries_by_turn ON entries (turn_id, seq) WHERE turn_id IS NOT NULL;

  CREATE TABLE segments (
    thread bigint NOT NULL,
    lo bigint NOT NULL,
    hi bigint NOT NULL,
    log bigint NOT NULL,
    PRIMARY KEY (thread, lo)
  );
  CREATE INDEX segments_by_log ON segments (log, lo, hi);

  CREATE TABLE blobs (id bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY, hash text NOT NULL UNIQUE, uses bigint NOT NULL);
  CREATE TABLE blob_values (id bigint PRIMARY KEY, body text NOT NULL);

  CREATE TABLE inbox (
    position bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    thread bigint NOT NULL,
    id text NOT NULL,
    wakes integer NOT NULL,
    body text NOT NULL
  );
  CREATE INDEX inbox_by_thread ON inbox (thread, id);

  CREATE TABLE projects (
    key bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    id text COLLATE "C" NOT NULL UNIQUE,
    position bigint NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    fields text NOT NULL
  );
  CREATE TABLE project_keys (key text PRIMARY KEY, project_id text COLLATE "C" NOT NULL);

  CREATE TABLE messages (entry bigint PRIMARY KEY REFERENCES entries ON DELETE CASCADE, words text NOT NULL);
  CREATE INDEX messages_by_trigram ON messages USING gin (words gin_trgm_ops);

  CREATE TABLE trees (id text COLLATE "C" PRIMARY KEY, epoch bigint NOT NULL, owner text);
  CREATE TABLE receipts (id uuid PRIMARY KEY, at timestamptz NOT NULL DEFAULT now(), reply text);
  `,
  `
  ALTER TABLE threads ADD COLUMN spending text;
  CREATE TABLE requests (
    id text COLLATE "C" PRIMARY KEY,
    thread bigint NOT NULL,
    asked_at bigint NOT NULL,
    body text NOT NULL,
    decision text
  );
  CREATE INDEX requests_by_thread ON requests (thread);
  CREATE TABLE tasks (
    owner_id text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    fingerprint text NOT NULL,
    attempt integer NOT NULL,
    call_id text,
    agent_id text COLLATE "C" NOT NULL,
    status text NOT NULL,
    outcome text,
    turns text NOT NULL,
    PRIMARY KEY (owner_id, key)
  );
  CREATE INDEX tasks_by_agent ON tasks (agent_id);
  CREATE INDEX tasks_by_call ON tasks (owner_id, call_id) WHERE call_id IS NOT NULL;
  CREATE TABLE steps (
    job_id text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    result text NOT NULL,
    PRIMARY KEY (job_id, key)
  );
  CREATE INDEX threads_of_custom_source ON threads (key) WHERE source_kind = 'unknown';
  `,
];
