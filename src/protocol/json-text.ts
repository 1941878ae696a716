declare const standsFor: unique symbol;

/** A value as JSON, so that it can cross threads and reach a client without being parsed on the way. */
export type JsonText<Value> = string & { readonly [standsFor]: Value };

/** What a client gets when it is sent this. */
export type Parsed<Sent> = Sent extends JsonText<infer Value> ? Value : Sent;

export const parseText = <Value>(text: JsonText<Value>): Value => JSON.parse(text);
