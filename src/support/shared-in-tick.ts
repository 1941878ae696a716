/**
 * Lets a burst of callers share one read. It is made after the last of them has asked, so nobody gets an answer
 * from before their question.
 */
export function sharedInTick<Key, Answer>(read: (key: Key) => Answer): (key: Key) => Promise<Answer> {
  const pending = new Map<Key, Promise<Answer>>();
  const readOnce = (key: Key): Promise<Answer> =>
    Promise.resolve().then(() => {
      pending.delete(key);
      return read(key);
    });
  return (key) => pending.getOrInsertComputed(key, readOnce);
}
