// What a caller hears of a command's use of the network, where a domain list limits it.

export type RefusalReason = "denied" | "not_allowed" | "not_allowed_local" | "method_not_allowed";

export interface NetworkRequest {
  host: string;
  port: number;
  /** `https` stands for any CONNECT. */
  protocol: "http" | "https" | "socks5Tcp";
}

export interface NetworkListeners {
  /** Decides on a host that no list names, while the connection waits. Without this it is refused. */
  onUnlistedHost?(request: NetworkRequest): Promise<boolean>;
  onRefusal?(request: NetworkRequest, reason: RefusalReason): void;
}
