// Copy on write for a workspace's large ignored folders: overlay mounts, in a user namespace around a command or a
// whole sandbox. bubblewrap can mount them itself only from 0.11 on, and would follow a link that a command had planted.
import { randomUUID } from "node:crypto";
import { existsSync, statSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { runToEnd } from "../../../run-to-end.ts";
import { removeFolders } from "../../files/remove-folders.ts";
import type { Launcher } from "../../process/launcher.ts";
import { type Layer, upperOf } from "../../workspaces/manifest.ts";
import { findSystemProgram } from "../system-program.ts";
import { hasSyscalls, SYSCALLS } from "./syscalls.ts";

const NEW_USER_AND_MOUNT_NAMESPACES = 0x10000000 | 0x20000;

/**
 * Its arguments are, for each layer, the path, the store, the number of lower folders and those folders; then `--` and
 * a command. Every folder is used through a descriptor, checked to be the one that was meant. A layer whose path has
 * gone is left out, and so is a lower folder that has.
 */
const MOUNT_PROGRAM = String.raw`
my ($uid, $gid) = ($>, $) + 0);
syscall(${SYSCALLS.unshare}, ${NEW_USER_AND_MOUNT_NAMESPACES}) == 0 or die "user namespace: $!\n";
for (['setgroups', 'deny'], ['uid_map', "$uid $uid 1"], ['gid_map', "$gid $gid 1"]) {
  my $file;
  open($file, '>', "/proc/self/$$_[0]") && print($file $$_[1]) && close($file) or die "$$_[0]: $!\n";
}
my @open;
sub pin {
  opendir my $folder, $_[0] or return;
  push @open, $folder;
  my $name = '/proc/self/fd/' . fileno $folder;
  readlink($name) eq $_[0] ? $name : ();
}
my $cwd = readlink '/proc/self/cwd';
while ((my $path = shift) ne '--') {
  my ($store, $count) = splice @ARGV, 0, 2;
  my $lower = join ':', map { pin($_) } splice @ARGV, 0, $count;
  my ($target) = pin($path) or next;
  # A mount empties its work folder, so two that share their changes must not share that.
  mkdir "$store/$_", 0700 for "work-$$", 'empty';
  my ($upper, $work, $empty) = map { pin("$store/$_") } 'upper', "work-$$", 'empty';
  my ($type, $options) = ('overlay', 'userxattr,lowerdir=' . ($lower || $empty) . ",upperdir=$upper,workdir=$work");
  syscall(${SYSCALLS.mount}, $type, $target, $type, 0, $options) == 0 or die "Cannot mount $path: $!\n";
  @open = ();
}
chdir $cwd;
exec { $ARGV[0] } @ARGV or print STDERR "$ARGV[0]: $!\n";
exit 127;
`;

/** The words to put before a command so that it sees these layers. */
export function mountingLayers(layers: readonly Layer[]): string[] {
  const perl = layers.length > 0 && findSystemProgram("perl");
  const words = layers.flatMap(({ path, store, lower }) => [path, store, String(lower.length), ...lower]);
  return perl ? [perl, "-e", MOUNT_PROGRAM, ...words, "--"] : [];
}

async function tryLayer(launcher: Launcher, store: string, lower: string): Promise<boolean> {
  const layer = { path: join(store, "mount"), store, lower: [lower] };
  for (const folder of [layer.path, upperOf(layer)]) await mkdir(folder, { recursive: true });
  const [command = "", ...args] = [...mountingLayers([layer]), "/bin/sh", "-c", ": >probe"];
  const limits = { timeoutMs: 60_000, maxOutputBytes: 0 };
  await runToEnd((listeners) => launcher.spawn({ command, args, cwd: layer.path, env: {} }, listeners), limits);
  const works = existsSync(join(upperOf(layer), "probe"));
  await removeFolders([store]);
  return works;
}

/** By the devices of the two folders. */
const known = new Map<string, Promise<boolean>>();

/** It takes Linux 5.11, user namespaces that any program may use, and a local file system for `scratch`. */
export async function canMountLayers(launcher: Launcher, scratch: string, lower: string): Promise<boolean> {
  if (process.platform !== "linux" || !hasSyscalls() || process.env.HEDDLE_COPY_WORKSPACES) return false;
  const key = `${statSync(scratch).dev} ${statSync(lower).dev}`;
  return known.getOrInsertComputed(key, () => tryLayer(launcher, join(scratch, `probe-${randomUUID()}`), lower));
}
