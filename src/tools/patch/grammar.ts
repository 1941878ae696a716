/**
 * The patch format in Lark, for providers that can hold a model to a grammar. `parsePatch` takes all that it allows,
 * and some slips besides. Each terminal is a whole line, so a greedy lexer never has to choose where one ends.
 */
export const PATCH_GRAMMAR = String.raw`start: BEGIN section+ END
section: add | DELETE_FILE | update
add: ADD_FILE ADDED*
update: UPDATE_FILE (MOVE_TO hunks? | hunks)
hunks: (changes | hunk) hunk*
hunk: ANCHOR+ changes
changes: (KEPT | REMOVED | ADDED)+ END_OF_FILE?

BEGIN: "*** Begin Patch\n"
END: /\*\*\* End Patch\n?/
ADD_FILE: /\*\*\* Add File: [^\n]+\n/
DELETE_FILE: /\*\*\* Delete File: [^\n]+\n/
UPDATE_FILE: /\*\*\* Update File: [^\n]+\n/
MOVE_TO: /\*\*\* Move to: [^\n]+\n/
END_OF_FILE: "*** End of File\n"
ANCHOR: /@@( [^\n]*)?\n/
KEPT: / [^\n]*\n/
REMOVED: /-[^\n]*\n/
ADDED: /\+[^\n]*\n/
`;
