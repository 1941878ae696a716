// Recognises a shell command that is nothing but a patch.

/** One word that the shell would not expand. */
const WORD = String.raw`'([^']+)'|"([^"$\x60\\]+)"|([\w./@%+=:,-]+)`;
const OPENING = new RegExp(
  String.raw`^(?:cd[ \t]+(?:${WORD})[ \t]*&&\s*)?apply_?patch[ \t]*<<-?[ \t]*(?:${WORD})[ \t]*\r?\n`,
);

/** Finds `apply_patch <<'EOF' … EOF`, alone or after `cd folder &&`. The body is taken as it stands. */
export function patchInCommand(command: string): { patch: string; folder: string } | null {
  const script = command.trim();
  const opening = OPENING.exec(script);
  if (!opening) return null;
  const [folder = "."] = opening.slice(1, 4).filter(Boolean);
  const [delimiter] = opening.slice(4).filter(Boolean);
  const lastLine = script.lastIndexOf("\n") + 1;
  if (script.slice(lastLine).trim() !== delimiter) return null;
  return { patch: script.slice(opening[0].length, lastLine), folder };
}
