// The proxy's decisions, as pure functions. No test here opens a connection.
import { expect, test } from "vitest";
import {
  canonicalHost,
  checkAddress,
  checkHost,
  classifyAddress,
} from "../../src/environment/local/network/host-rules.ts";

const list = (allow: string[], more = {}) => [{ allow, deny: [], limited: false, allowLocal: false, ...more }];

test.each([
  ["public", ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::5db8:d822"]],
  ["loopback", ["127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1"]],
  [
    "local",
    [
      "0.0.0.0",
      "::",
      "10.0.0.1",
      "172.16.0.1",
      "192.168.1.1",
      "100.64.0.1",
      "fd00::1",
      "224.0.0.1",
      "64:ff9b::a00:1",
      "2002:a00:1::",
    ],
  ],
  [
    "metadata",
    ["169.254.169.254", "::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe", "fe80::1", "fd00:ec2::254", "100.100.100.200"],
  ],
])("%s addresses", (kind, addresses) => {
  expect(addresses.map(classifyAddress)).toEqual(addresses.map(() => kind));
});

test("a host has one spelling", () => {
  const spellings = [
    "Example.COM.",
    "0x7f.1",
    "2130706433",
    "[::FFFF:7f00:1]",
    "0:0:0:0:0:0:0:1",
    "bücher.example",
    "a@b",
    "a/b",
    "",
  ];
  expect(spellings.map(canonicalHost)).toEqual([
    "example.com",
    "127.0.0.1",
    "127.0.0.1",
    "127.0.0.1",
    "::1",
    "xn--bcher-kva.example",
    null,
    null,
    null,
  ]);
});

test.each([
  ["Example.com", ["example.com"]],
  ["*.example.com", ["a.example.com", "b.a.example.com"]],
  ["**.example.com", ["example.com", "a.example.com", "b.a.example.com"]],
])("%s matches %j", (pattern, matched) => {
  const hosts = ["example.com", "a.example.com", "b.a.example.com", "badexample.com", "example.com.evil.test"];
  expect(hosts.filter((host) => checkHost(list([pattern]), host, null) === null)).toEqual(matched);
});

test("a denial wins, a tunnel is no reading method, and a child's list is closed", () => {
  expect(checkHost(list(["*"], { deny: ["**.a.test"] }), "a.test", "GET")).toBe("denied");
  expect(["GET", "POST", null].map((method) => checkHost(list(["*"], { limited: true }), "a.test", method))).toEqual([
    null,
    "method_not_allowed",
    "method_not_allowed",
  ]);
  expect(checkHost([...list([]), ...list(["b.test"], { closed: true })], "a.test", null)).toBe("denied");
  expect(checkHost([...list([]), ...list(["b.test"], { closed: true })], "b.test", null)).toBe("not_allowed");
});

test("a listed name leads to a local address only if the list asks for it, and to a link-local one only by its number", () => {
  const addresses = ["93.184.216.34", "127.0.0.1", "10.0.0.1", "::ffff:169.254.169.254"];
  const passes = (rules) => addresses.map((address) => checkAddress(rules, "a.test", address) === null);
  expect(passes(list(["a.test", "*", "localhost"]))).toEqual([true, false, false, false]);
  expect(passes(list(["a.test"], { allowLocal: true }))).toEqual([true, true, true, false]);
  expect(passes(list(["a.test", "169.254.169.254"], { deny: ["93.184.216.34"] }))).toEqual([false, false, false, true]);
  expect(["localhost", "169.254.169.254"].map((host) => checkHost(list(["*"]), host, "GET"))).toEqual([
    "not_allowed_local",
    "not_allowed_local",
  ]);
  expect(checkAddress(list(["localhost"]), "localhost", "::1")).toBeNull();
});
