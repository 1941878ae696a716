/** The numbers of the system calls that differ between architectures. `audit` names the architecture to seccomp. */
const BY_ARCHITECTURE = {
  x64: {
    audit: 0xc000003e,
    socket: 41,
    socketpair: 53,
    keyring: [248, 249, 250],
    mount: 165,
    prctl: 157,
    prlimit: 302,
    setns: 308,
    setsid: 112,
    signalfd: 289,
    sigprocmask: 14,
    unshare: 272,
  },
  arm64: {
    audit: 0xc00000b7,
    socket: 198,
    socketpair: 199,
    keyring: [217, 218, 219],
    mount: 40,
    prctl: 167,
    prlimit: 261,
    setns: 268,
    setsid: 157,
    signalfd: 74,
    sigprocmask: 135,
    unshare: 97,
  },
};

/** On any other architecture a sandbox is refused before these are used. */
export const hasSyscalls = (): boolean => process.arch in BY_ARCHITECTURE;

export const SYSCALLS = process.arch === "arm64" ? BY_ARCHITECTURE.arm64 : BY_ARCHITECTURE.x64;
