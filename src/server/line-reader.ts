export { LineReader } from "../support/line-reader.ts";
