// The store's operations, each as one transaction on a database.
import { treeIdOf } from "../../protocol/thread.ts";
import type { Store } from "../store.ts";
import { deleteThreads, revert, setArchived, update } from "./changing.ts";
import { forkPoint } from "./cuts.ts";
import type { Database, Owners, Sql } from "./database.ts";
import { isQueued, mailOfTree } from "./inbox.ts";
import { adoptTask, listJobs, readStep, readTask, saveStep } from "./jobs.ts";
import { list, tree } from "./listing.ts";
import { abandon, claim, closeOpenTurn, isOrphaned, release } from "./ownership.ts";
import { createProject, deleteProject, listProjects, moveProject, readProject, updateProject } from "./projects.ts";
import { entriesAfter, items, modelHistory, newestCursors, turns } from "./reading.ts";
import { decidedRequests, decideRequest, openRequests } from "./requests.ts";
import { search } from "./search.ts";
import { spendingOfTurn } from "./spending.ts";
import { publish, stage } from "./staging.ts";
import { findThread, recordOf, requireThread, type ThreadRow } from "./thread-rows.ts";
import { append, createThread } from "./writing.ts";

export function sqlStore(database: Database, owners: Owners): Store {
  const readThread = <Result>(id: string, work: (sql: Sql, row: ThreadRow) => Promise<Result>): Promise<Result> =>
    database.read(async (sql) => work(sql, await requireThread(sql, id)), id);

  /** Repairs a crashed turn before reading a history, so that acknowledged input shows before any resume. */
  async function readRepaired<Result>(
    id: string,
    work: (sql: Sql, row: ThreadRow) => Promise<Result>,
  ): Promise<Result> {
    const read = await readThread(id, async (sql, row) =>
      (await isOrphaned(sql, row, owners)) ? null : { result: await work(sql, row) },
    );
    if (read) return read.result;
    const repair = database.write(async (sql) => {
      const row = await requireThread(sql, id);
      if (await isOrphaned(sql, row, owners)) await closeOpenTurn(sql, row, null);
    }, id);
    // On a full disk the repair fails. The read goes ahead without it, and the next read tries again.
    await Promise.allSettled([repair]);
    return readThread(id, work);
  }

  const writeProjects = <Result>(work: (sql: Sql) => Promise<Result>): Promise<Result> =>
    database.write((sql) => {
      sql.lock("projects");
      return work(sql);
    });

  return {
    create: (thread) => database.write((sql) => createThread(sql, owners.self, thread), treeIdOf(thread.record)),
    stage: (record, base) => database.write((sql) => stage(sql, owners, record, base)),
    publish: (staged, record) => database.write((sql) => publish(sql, owners, staged, record), staged.threadId),
    claim: (id) => database.write((sql) => claim(sql, owners, id), id),
    release: (lease) => database.write((sql) => release(sql, lease), lease.threadId),
    append: (lease, changes) => database.write((sql) => append(sql, lease, changes), lease.threadId),
    async abandon(lease, error, finalMail) {
      await database.write((sql) => abandon(sql, lease, error, finalMail), lease.threadId);
      const page = await readThread(lease.threadId, (sql, { key }) => turns(sql, key, false, { limit: 1 }));
      return page.data[0] ?? null;
    },
    revert: (id, turnId) => database.write((sql) => revert(sql, owners, id, turnId), id),
    update: (id, patch) => database.write((sql) => update(sql, id, patch), id),
    setArchived: (ids, archived) => database.write((sql) => setArchived(sql, owners, ids, archived), ids[0]),
    setEdges: (ids, edge) =>
      database.write(async (sql) => {
        for (const id of ids) await sql.run("UPDATE threads SET edge = ? WHERE id = ?", edge, id);
      }, ids[0]),
    async delete(ids) {
      await database.write((sql) => deleteThreads(sql, owners, ids), ids[0]);
      await database.scrub();
    },

    read: (id) =>
      database.read(async (sql) => {
        const row = await findThread(sql, id);
        return row ? recordOf(sql, row) : null;
      }, id),
    forkPoint: (id, cut) => readRepaired(id, (sql) => forkPoint(sql, id, cut)),
    modelHistory: (id, upTo) => readThread(id, (sql, { key }) => modelHistory(sql, key, upTo)),
    entries: (id, after) => readRepaired(id, (sql, { key }) => entriesAfter(sql, key, after)),
    turns: (id, query) => readRepaired(id, (sql, { key, owner }) => turns(sql, key, owner === owners.self, query)),
    items: (id, query) => readRepaired(id, (sql, { key }) => items(sql, key, query)),
    newestCursors: (id, upTo) => readThread(id, (sql, { key }) => newestCursors(sql, key, upTo)),
    list: (query) => database.read((sql) => list(sql, database, query)),
    search: (term, query) => database.read((sql) => search(sql, database, term, query)),
    tree: (rootId) => database.read((sql) => tree(sql, rootId)),
    mail: (rootId) => database.read((sql) => mailOfTree(sql, rootId)),
    isUndelivered: (id, mailId) => readThread(id, (sql, { key }) => isQueued(sql, key, mailId)),
    turnSpending: (id, turnId) => readThread(id, (sql, { key }) => spendingOfTurn(sql, key, turnId)),

    openRequests: (id) => database.read((sql) => openRequests(sql, id)),
    decideRequest: (id, decision) => database.write((sql) => decideRequest(sql, id, decision)),
    decidedRequests: () => database.read(decidedRequests),

    readTask: (ownerId, key) => database.read((sql) => readTask(sql, ownerId, key), ownerId),
    adoptTask: (ownerId, key, callId) => database.write((sql) => adoptTask(sql, ownerId, key, callId), ownerId),
    readStep: (jobId, key) => database.read((sql) => readStep(sql, jobId, key), jobId),
    saveStep: (jobId, key, result) => database.write(async (sql) => saveStep(sql, jobId, key, result), jobId),
    jobs: () => database.read(listJobs),

    createProject: (...given) => writeProjects((sql) => createProject(sql, ...given)),
    updateProject: (id, fields) => writeProjects((sql) => updateProject(sql, id, fields)),
    moveProject: (id, beforeId) => writeProjects((sql) => moveProject(sql, id, beforeId)),
    deleteProject: (id) => writeProjects((sql) => deleteProject(sql, id)),
    readProject: (id) => database.read((sql) => readProject(sql, id)),
    listProjects: (query) => database.read((sql) => listProjects(sql, query)),

    close: () => database.close(),
  };
}
