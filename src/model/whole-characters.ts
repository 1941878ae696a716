import type { ModelListener } from "./types.ts";

type OnDelta = ModelListener["delta"];

/**
 * A server may split a surrogate pair between two deltas, and strict clients refuse a line that holds half of one. So a
 * delta's last half character waits for the next delta of its item, and any other half is replaced.
 */
export function inWholeCharacters(onDelta: OnDelta): OnDelta {
  let held: { itemId: string; half: string } | undefined;
  return (delta) => {
    if (delta.type === "summaryPart" || (!held && delta.text.isWellFormed())) return onDelta(delta);
    const text = (held?.itemId === delta.itemId ? held.half : "") + delta.text;
    const whole = text.replace(/[\ud800-\udbff]$/, "");
    held = whole === text ? undefined : { itemId: delta.itemId, half: text.slice(-1) };
    if (whole) onDelta({ ...delta, text: whole.toWellFormed() });
  };
}
