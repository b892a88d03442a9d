// Preloaded into the conformance suite, which would otherwise listen on every interface and fetch what a client names.
const { Server, Socket } = require("node:net");

// Giving `listen` a host would put off the binding, and the suite reads the port at once.
const bind = Server.prototype._listen2;
if (!bind) throw new Error("this Node binds in another way, so the suite cannot be kept on loopback");

Server.prototype._listen2 = function (_address, port, _family, ...rest) {
  bind.call(this, "127.0.0.1", port, 4, ...rest);
  console.error(`Bound to ${this.address().address}`);
};

// Every way to fetch comes here, as does each redirect, before any name is looked up.
const connect = Socket.prototype.connect;
Socket.prototype.connect = function (...args) {
  const [target, host] = args.flat();
  const named = typeof target === "object" ? target.host : host;
  if (["localhost", "127.0.0.1"].includes(named)) return connect.apply(this, args);
  // The suite would swallow an exception.
  console.error(`The suite tried to connect to ${named}`);
  process.exit(1);
};
