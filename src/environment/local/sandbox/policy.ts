// The one answer to what a thread may read and write. The OS sandboxes and the file tools all follow it.

import { readlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Access } from "../../environment.ts";
import { entryAt, isWithin, lineageOf, realPathOf, symlinksOn } from "../files/paths.ts";
import { type Layer, upperOf } from "../workspaces/manifest.ts";

/** Holds for a real path and all below it, unless a deeper rule says otherwise. */
export interface Rule {
  path: string;
  access: Access;
}

/** A real path, and the symlinks on the way from its usual name, each with its text. */
export interface Resolved {
  path: string;
  links: [path: string, target: string][];
}

/** What is written in these would later run, or instruct an agent, outside the sandbox. */
export const PROTECTED_NAMES = [".git", ".codex", ".agents"];

export const isVisible = (access: Access): boolean => access === "read" || access === "write";

export function resolveWithLinks(named: string): Resolved {
  const path = realPathOf(named);
  return { path, links: path === named ? [] : symlinksOn(named).map((link) => [link, readlinkSync(link)]) };
}

/** A snapshot, which `buildPolicy` makes for each use. Its methods take real paths (see `realPath`). */
export class Policy {
  /** The symlinks that lead to what is visible. */
  readonly links = new Map<string, string>();
  /** The folder that commands see as /tmp, where that is not the host's. */
  ownTmp: string | null = null;
  /** Rules with a glob, for the paths that no scan has found yet. */
  readonly patterns: { matches(path: string): boolean; access: Access }[] = [];
  /** The folders of a workspace that commands see through an overlay. */
  layers: readonly Layer[] = [];
  readonly #rules = new Map<string, Access>();

  constructor(everywhere: Access) {
    this.#rules.set("/", everywhere);
  }

  set(path: string, access: Access): void {
    this.#rules.set(path, access);
  }

  /** Makes a hidden path readable. It never reveals a denied one, or takes a write away. */
  reveal(resolved: Resolved): void {
    if (this.accessTo(resolved.path) === "hidden") this.set(resolved.path, "read");
    this.addLinks(resolved);
  }

  /** Lets a visible path be reached by another name. */
  addLinks({ links }: Resolved): void {
    for (const [link, target] of links) this.links.set(link, target);
  }

  /** Makes a writable path read-only. */
  protect(path: string): void {
    if (this.accessTo(path) === "write") this.set(path, "read");
  }

  accessTo(path: string): Access {
    return this.#rules.get(this.#ruleFor(path)) ?? "hidden";
  }

  /** For the file tools. Stricter than mounts can be, since it also knows the paths that do not exist yet. */
  fileAccess(path: string): Access {
    const ruled = this.#ruleFor(path);
    const access = this.accessTo(path);
    if (access === "denied" || this.isInOwnTmp(path)) return access;
    const below = lineageOf(path).filter((step) => step.length > ruled.length);
    const matched = this.patterns.filter(({ matches }) => below.some((step) => matches(step)));
    if (matched.some((pattern) => pattern.access === "denied")) return "denied";
    const isProtected =
      matched.length > 0 || below.some((step) => PROTECTED_NAMES.includes(basename(step).toLowerCase()));
    return access === "write" && isProtected ? "read" : access;
  }

  /** A hidden folder above a visible path is there for a command, with nothing else in it. */
  leadsToVisible(folder: string): boolean {
    return this.#rules.entries().some(([path, access]) => isVisible(access) && isWithin(path, folder));
  }

  isInOwnTmp(path: string): boolean {
    return this.ownTmp !== null && this.#ruleFor(path) === "/tmp";
  }

  /** The layer that a path lies below. */
  layerAt(path: string): Layer | undefined {
    return this.layers.find((layer) => path !== layer.path && isWithin(path, layer.path));
  }

  /** Where the host keeps what a command sees at a real path. */
  hostPath(path: string): string {
    const layer = this.layerAt(path);
    if (layer) {
      const copies = [upperOf(layer), ...layer.lower].map((folder) => folder + path.slice(layer.path.length));
      return copies.find((copy) => entryAt(copy)) ?? path;
    }
    return this.isInOwnTmp(path) ? join(this.ownTmp ?? "", path.slice("/tmp".length)) : path;
  }

  /** Where a path leads for a command. */
  realPath(path: string): string {
    return realPathOf(path, this.ownTmp || this.layers.length > 0 ? (step) => this.hostPath(step) : undefined);
  }

  /** Gives commands `folder` as /tmp. What they may see of the host's /tmp stays where it is, behind read-only folders. */
  replaceTmp(folder: string, access: Access): void {
    const inside = [...this.#rules]
      .filter(([path, own]) => isVisible(own) && isWithin(path, "/tmp"))
      .map(([path]) => path);
    const tops = new Set(inside.map((path) => path.split("/", 3).join("/")));
    for (const path of this.#rules.keys()) {
      if (path.startsWith("/tmp/") && !tops.has(path.split("/", 3).join("/"))) this.#rules.delete(path);
    }
    for (const top of tops) this.#rules.getOrInsert(top, "hidden");
    this.set("/tmp", access);
    this.ownTmp = folder;
  }

  /** The rules that change something, each after those above it. The first is for "/". */
  get rules(): Rule[] {
    const changes = (path: string, access: Access): boolean =>
      path === "/" ||
      access !== this.accessTo(dirname(path)) ||
      this.isInOwnTmp(path) ||
      this.isInOwnTmp(dirname(path));
    return [...this.#rules]
      .filter(([path, access]) => changes(path, access))
      .map(([path, access]) => ({ path, access }))
      .sort((a, b) => a.path.length - b.path.length);
  }

  /** The writable folders above a rule. Renaming one would carry what the rule guards out from under it. */
  anchorsOf(rules: readonly Rule[]): string[] {
    const ruled = new Set(rules.map(({ path }) => path));
    const above = new Set(rules.flatMap(({ path }) => lineageOf(path)));
    return [...above].filter((folder) => !ruled.has(folder) && this.accessTo(folder) === "write");
  }

  #ruleFor(path: string): string {
    let step = path;
    while (!this.#rules.has(step)) step = dirname(step);
    return step;
  }
}
