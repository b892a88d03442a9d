// Preloaded into the conformance suite, which would otherwise listen on every interface and fetch what a client names.
const { Server } = require("node:net");

// Giving `listen` a host would put off the binding, and the suite reads the port at once.
const bind = Server.prototype._listen2;
if (!bind) throw new Error("this Node binds in another way, so the suite cannot be kept on loopback");

Server.prototype._listen2 = function (_address, port, _family, ...rest) {
  bind.call(this, "127.0.0.1", port, 4, ...rest);
  console.error(`Bound to ${this.address().address}`);
};

const fetchAnywhere = fetch;
globalThis.fetch = (target, ...rest) => {
  const url = new URL(target.url ?? target);
  if (["localhost", "127.0.0.1"].includes(url.hostname)) return fetchAnywhere(target, ...rest);
  // The suite would swallow an exception.
  console.error(`The suite tried to fetch ${url}`);
  process.exit(1);
};
