import type { Dashboard, DashboardOptions } from "../dashboard/dashboard.ts";
import { HeddleError } from "../protocol/errors.ts";
import type { Served } from "../server/sockets/serve-web-socket.ts";

/** The dashboards of one handle. Their code is loaded by the first. */
export class Dashboards {
  readonly #server: () => Promise<Served>;
  /** Null once closed. */
  #opened: Promise<Dashboard>[] | null = [];

  constructor(server: () => Promise<Served>) {
    this.#server = server;
  }

  async open(options?: DashboardOptions): Promise<Dashboard> {
    if (!this.#opened) throw new HeddleError("disconnected", "The connection has been closed.");
    const opening = import("../dashboard/dashboard.ts").then(async ({ serveDashboard }) =>
      serveDashboard(await this.#server(), options),
    );
    this.#opened.push(opening);
    return opening;
  }

  async close(): Promise<void> {
    const opened = this.#opened ?? [];
    this.#opened = null;
    await Promise.allSettled(opened.map(async (opening) => (await opening).close()));
  }
}
