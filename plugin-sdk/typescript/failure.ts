/** Leaves every dependent as it is. It is retried with back-off, or if terminal, on the next change. */
export class Failure extends Error {
  /** The Event's, in UpperCamelCase. */
  readonly reason: string;
  readonly terminal: boolean;

  constructor(reason: string, message: string, { terminal = false } = {}) {
    super(message);
    this.reason = reason;
    this.terminal = terminal;
  }
}
