// The system calls that a sandboxed command may not make, as a classic BPF program (see seccomp(2)).
// Namespaces hide files, processes and the network; this closes the ways out that they leave.
import { SYSCALLS } from "./syscalls.ts";

/** io_uring can open and connect sockets without the calls below. Its numbers are the same everywhere. */
const IO_URING = [425, 426, 427];
const X32_CALLS = 0x40000000;

const [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK] = [1, 2, 10, 16];
const [SOCK_STREAM, SOCK_SEQPACKET, SOCK_TYPE_MASK] = [1, 5, 0xf];

/** Offsets in `struct seccomp_data`; for an argument, of its low half. */
const [NUMBER, ARCHITECTURE, ARGUMENT_0, ARGUMENT_1] = [0, 4, 16, 24];

type Instruction = [code: number, skipIfTrue: number, skipIfFalse: number, operand: number];

const load = (offset: number): Instruction => [0x20, 0, 0, offset];
const mask = (bits: number): Instruction => [0x54, 0, 0, bits];
const ifEqual = (value: number, ...then: Instruction[]): Instruction[] => [[0x15, 0, then.length, value], ...then];
const unlessEqual = (value: number, then: Instruction): Instruction[] => [[0x15, 1, 0, value], then];
const ifAtLeast = (value: number, then: Instruction): Instruction[] => [[0x35, 0, 1, value], then];
const allowOnly = (values: number[]): Instruction[] => [...values.flatMap((value) => ifEqual(value, ALLOW)), EPERM];

const ALLOW: Instruction = [0x06, 0, 0, 0x7fff0000];
const KILL: Instruction = [0x06, 0, 0, 0x80000000];
const EPERM: Instruction = [0x06, 0, 0, 0x00050001];
const ENOSYS: Instruction = [0x06, 0, 0, 0x00050026];

export function seccompFilter({ unixSockets }: { unixSockets: boolean }): Buffer {
  const { audit, socket, socketpair, keyring } = SYSCALLS;
  const program = [
    // Another ABI numbers its calls differently, and would slip past the rest.
    load(ARCHITECTURE),
    ...unlessEqual(audit, KILL),
    load(NUMBER),
    ...ifAtLeast(X32_CALLS, ENOSYS),
    ...[...IO_URING, ...keyring].flatMap((call) => ifEqual(call, ENOSYS)),
    // These families stay within the network namespace. Vsock does not, nor does a unix socket without Landlock.
    ...ifEqual(
      socket,
      load(ARGUMENT_0),
      ...allowOnly([AF_INET, AF_INET6, AF_NETLINK, ...(unixSockets ? [AF_UNIX] : [])]),
    ),
    // One of a datagram pair can still send to any path.
    ...ifEqual(
      socketpair,
      load(ARGUMENT_0),
      ...unlessEqual(AF_UNIX, EPERM),
      load(ARGUMENT_1),
      mask(SOCK_TYPE_MASK),
      ...(unixSockets ? [ALLOW] : allowOnly([SOCK_STREAM, SOCK_SEQPACKET])),
    ),
    ALLOW,
  ];
  const bytes = Buffer.alloc(program.length * 8);
  program.forEach(([code, skipIfTrue, skipIfFalse, operand], index) => {
    bytes.writeUInt16LE(code, index * 8);
    bytes.writeUInt8(skipIfTrue, index * 8 + 2);
    bytes.writeUInt8(skipIfFalse, index * 8 + 3);
    bytes.writeUInt32LE(operand, index * 8 + 4);
  });
  return bytes;
}
