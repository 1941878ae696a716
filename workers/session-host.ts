// The entry point of a piscina worker. Its one task never returns: it hosts sessions until the worker is ended.
import { serveSessions } from "./serve-sessions.ts";

export default serveSessions;
