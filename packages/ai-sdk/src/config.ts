// The options of a relay and of a session. docs/configuration.md and docs/policy.md describe each key.

interface NameRules {
  allow?: string[];
  deny?: string[];
}

export interface Policy {
  network?: {
    allowedDomains?: string[];
    allowedOrigins?: string[];
    deniedDomains?: string[];
    denyIpLiterals?: boolean;
    blockPrivateRanges?: boolean;
    maxBodyBytes?: number;
    maxRedirects?: number;
  };
  filesystem?: {
    readonly?: string[];
    writable?: string[];
    deny?: string[];
    mounts?: { source: string; target: string; readonly?: boolean }[];
  };
  limits?: {
    [
      Limit in
        | "timeoutMs"
        | "backgroundTimeoutMs"
        | "memMb"
        | "stdoutBytes"
        | "codeBytes"
        | "resultBytes"
        | "calls"
        | "concurrentCalls"
        | "sessionBytes"
        | "sessionFiles"
        | "jsonDepth"
    ]?: number;
  };
  tools?: NameRules & { ask?: string[]; autoApprove?: string[] };
  servers?: NameRules;
  packages?: NameRules;
}

/** What runs in a visitor's tab may reach. */
export interface BrowserAccess {
  servers?: string[];
  mounts?: string[];
  network?: boolean;
  /** Lets the page call `browser.run`. */
  allowPageRuns?: boolean;
  limits?: { memMb?: number; timeoutMs?: number };
}

export interface ServerEntry {
  name: string;
  title?: string;
  description?: string;
  type?: string;
  transport?: string;
  command?: string;
  args?: string[];
  env?: Record<string, string>;
  envFile?: string;
  cwd?: string;
  url?: string;
  endpoint?: string;
  port?: number;
  headers?: Record<string, string>;
  oauth?: {
    clientId?: string;
    clientSecret?: string;
    scopes?: string[];
    callbackPort?: number;
    allowMissingIssuer?: boolean;
  };
  openapi?: string;
  roots?: boolean;
  shared?: boolean;
  apps?: boolean;
  disabled?: boolean;
  direct?: string[];
  includeTools?: string[];
  excludeTools?: string[];
  askTools?: string[];
  concurrency?: number;
  startTimeoutMs?: number;
  callTimeoutMs?: number;
}

/** The keys of `1mcp.config.json`. */
export interface RelayConfig {
  policy?: Policy;
  browser?: BrowserAccess & { allowedOrigins?: string[] };
  mcps?: ServerEntry[];
  npm?: { dependencies?: Record<string, string>; lockfile?: string };
  search?: { model?: string };
  relay?: {
    [
      Limit in
        | "maxRuns"
        | "maxRunsPerSession"
        | "maxMemoryMb"
        | "maxSessions"
        | "maxAppServers"
        | "serverStartMs"
        | "cacheBytes"
        | "historyRuns"
        | "approvalTimeoutMs"
        | "sessionsPerMinute"
    ]?: number;
  } & { allowedHosts?: string[]; publicUrl?: string; behindProxy?: boolean; trustedKeys?: string[] };
  language?: string;
  sessionTtlMs?: number;
  timeZone?: string;
  signingKeyPath?: string;
  cacheDir?: string;
  exportDir?: string;
}

export interface SessionOptions {
  /** Narrows the relay's policy. */
  policy?: Policy;
  /** Adds to what the session's tab may reach. */
  browser?: BrowserAccess;
  /** How long the session lasts when idle. Default: the relay's `sessionTtlMs`. */
  ttlMs?: number;
  /** This user's own headers for HTTP servers of the relay's config. They stay in the relay. */
  servers?: Record<string, { headers: Record<string, string> }>;
}
