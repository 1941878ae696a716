// The first process of a sandbox. It stays there, starts each command, and reaps whatever they leave.
//
// It is Perl because it needs raw system calls, and Perl makes them in 2 ms and half a megabyte. A shell cannot make
// them, and Node takes twenty times as much of both. It has no more rights than a command, so nothing it says is trusted.
//
// A request is a length, a newline, and fields that each end in a NUL. A report is a line.
//
//   run ID IO TAG ROWS COLUMNS CWD ARGC ARGV... NAME=VALUE...   started ID STDOUT STDERR STDIN, or failed ID MESSAGE
//   opened ID                                                   The launcher has opened those descriptors through /proc.
//   signal ID NUMBER, resize ID ROWS COLUMNS, kill PID...
//                                                               ready SOCKETS, exited ID CODE, empty LAST_ID
import { seccompFilter } from "./seccomp.ts";
import { SYSCALLS as calls } from "./syscalls.ts";

/** Its arguments are which unix sockets commands may use (`own`, `none` or `all`) and a limit on tasks, or 0. */
export const INIT_PROGRAM = String.raw`
use strict;
my ($sockets, $max_tasks) = @ARGV;
$0 = 'heddle-init';
$| = 1;

# Landlock 9 tells the sandbox's own unix sockets from the host's. It would also forbid moving a file to another
# folder, unless that right (REFER) is handled and granted everywhere.
sub keep_to_own_sockets {
  my ($resolve_unix, $refer, $scope_abstract, $o_path) = (1 << 16, 1 << 13, 1, 010000000);
  return 0 if syscall(444, 0, 0, 1) < 9;
  my $ruleset = syscall(444, my $handled = pack('QQQ', $resolve_unix | $refer, 0, $scope_abstract), 24, 0);
  sysopen(my $root, '/', $o_path) or return 0;
  return syscall(445, $ruleset, 1, my $rule = pack('Ql', $refer, fileno $root), 0) == 0 && syscall(446, $ruleset, 0) == 0;
}

sub set_limit {
  my ($resource, $value) = @_;
  syscall(${calls.prlimit}, 0, $resource, my $limits = pack('QQ', $value, $value), 0);
}

$sockets = 'none' if $sockets eq 'own' && !keep_to_own_sockets();
my $filter = pack 'H*', $sockets eq 'none'
  ? '${seccompFilter({ unixSockets: false }).toString("hex")}'
  : '${seccompFilter({ unixSockets: true }).toString("hex")}';
syscall(${calls.prctl}, 22, 2, my $program = pack('S x6 P', length($filter) / 8, $filter)) == 0 or die "seccomp: $!\n";
set_limit(6, $max_tasks) if $max_tasks;

# SIGCHLD arrives through a descriptor, so that one select waits for both it and the launcher.
my $sigchld = pack 'Q', 1 << 16;
syscall(${calls.sigprocmask}, 0, $sigchld, 0, 8);
open my $exits, '<&=', syscall(${calls.signalfd}, -1, $sigchld, 8, 02000000) or die "signalfd: $!\n";

my (%commands, %id_of, $last_id);

# Returns the child's pid in the parent. The child gets a tag that all its descendants inherit.
sub fork_tagged {
  my ($tag) = @_;
  my $pid = fork // die "$!\n";
  return $pid if $pid;
  syscall(${calls.sigprocmask}, 1, $sigchld, 0, 8);
  set_limit(5, $tag * 1024);
  %commands = ();
  return 0;
}

sub new_pipe { pipe my $reader, my $writer or die "$!\n"; ($reader, $writer) }

sub resize { ioctl $_[0], 0x5414, my $size = pack('S4', $_[1], $_[2], 0, 0) }

sub new_terminal {
  my $read_write_no_ctty = 0402;
  sysopen my $master, '/dev/ptmx', $read_write_no_ctty or die "$!\n";
  ioctl $master, 0x40045431, my $unlock = pack('i', 0);
  ioctl $master, 0x80045430, my $number = pack('i', 0);
  sysopen my $slave, '/dev/pts/' . unpack('i', $number), $read_write_no_ctty or die "$!\n";
  resize($master, @_);
  ($master, $slave);
}

# A terminal's master side cannot be opened through /proc, so a process copies between it and a pipe.
sub relay {
  my ($tag, $from, $to, @others) = @_;
  return if fork_tagged($tag);
  $0 = 'heddle-terminal';
  close $_ for @others, *STDIN, *STDOUT, *STDERR;
  select $to;
  $| = 1;
  while (sysread $from, my $bytes, 65536) { print $bytes or last }
  exit;
}

sub run {
  my ($id, $io, $tag, $rows, $columns, $cwd, $argc, @rest) = @_;
  my @argv = splice @rest, 0, $argc;
  my ($stdout, $output) = new_pipe();
  my ($stderr, $errors) = $io eq 'pipes' ? new_pipe() : (undef, $output);
  my ($input, $stdin) = $io eq 'merged' ? () : new_pipe();
  my $master;
  if ($io eq 'pty') {
    ($master, my $slave) = new_terminal($rows, $columns);
    relay($tag, $master, $output, $slave, $stdout, $input, $stdin);
    relay($tag, $input, $master, $slave, $stdout, $output, $stdin);
    $input = $output = $errors = $slave;
  }
  my $pid = fork_tagged($tag);
  if (!$pid) {
    $input ? open STDIN, '<&', $input : open STDIN, '<', '/dev/null';
    open STDOUT, '>&', $output;
    open STDERR, '>&', $errors;
    if ($master) { syscall(${calls.setsid}); ioctl STDIN, 0x540E, 0 } else { setpgrp }
    %ENV = map { split /=/, $_, 2 } @rest;
    chdir $cwd and exec { $argv[0] } @argv;
    print STDERR "Cannot start $argv[0] in $cwd: $!\n";
    exit 127;
  }
  setpgrp $pid, $pid if !$master;
  $id_of{$pid} = $id;
  $commands{$id} = { pid => $pid, master => $master, pipes => [$stdout, $stderr, $stdin] };
  print join(' ', 'started', $id, map { $_ ? fileno $_ : -1 } $stdout, $stderr, $stdin), "\n";
}

sub forget_if_done { delete $commands{$_[0]} if !$commands{$_[0]}{pid} && !$commands{$_[0]}{pipes} }

sub reap {
  my $pid;
  while (($pid = waitpid -1, 1) > 0) {
    my $id = delete $id_of{$pid} or next;
    print "exited $id ", $? & 127 ? 128 + ($? & 127) : $? >> 8, "\n";
    delete @{ $commands{$id} }{qw(pid master)};
    forget_if_done($id);
  }
  print "empty $last_id\n" if $pid < 0;
}

sub handle {
  my ($verb, @fields) = @_;
  return kill 'KILL', @fields if $verb eq 'kill';
  if ($verb eq 'run') {
    $last_id = $fields[0];
    return if eval { run(@fields); 1 };
    print "failed $last_id $@";
    return reap();
  }
  my ($id, @arguments) = @fields;
  my $command = $commands{$id} or return;
  if ($verb eq 'opened') { delete $command->{pipes}; forget_if_done($id) }
  elsif ($verb eq 'resize') { resize($command->{master}, @arguments) if $command->{master} }
  elsif ($command->{pid}) { kill $arguments[0], -$command->{pid} or kill $arguments[0], $command->{pid} }
}

print "ready $sockets\n";
my ($watched, $requests) = ('', '');
vec($watched, $_, 1) = 1 for 0, fileno $exits;
while (1) {
  select(my $readable = $watched, undef, undef, undef) > 0 or next;
  if (vec $readable, fileno $exits, 1) { sysread $exits, my $signals, 4096; reap() }
  next if !vec $readable, 0, 1;
  sysread STDIN, $requests, 65536, length $requests or exit;
  while ($requests =~ /^(\d+)\n/ && length $requests >= $+[0] + $1) {
    my ($start, $length) = ($+[0], $1);
    handle(substr(substr($requests, 0, $start + $length, ''), $start) =~ /([^\0]*)\0/g);
  }
}
`;

/**
 * Runs its arguments in the network namespace of descriptor 5. Only the user namespace that owns it has the right to
 * enter, so that is entered first.
 */
export const JOIN_NETWORK_PROGRAM = String.raw`
open my $network, '<&=', 5 or die "network namespace: $!\n";
my $owner = ioctl $network, 0xb701, 0 or die "its owner: $!\n";
syscall(${calls.setns}, $owner + 0, 0) == 0 && syscall(${calls.setns}, 5, 0) == 0 or die "setns: $!\n";
close $network;
exec { $ARGV[0] } @ARGV or die "$ARGV[0]: $!\n";
`;
