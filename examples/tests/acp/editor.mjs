// The official ACP SDK's client, as an editor. Its arguments are JSON that says what to start, and a scenario's name.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Readable, Writable } from "node:stream";

const { sdk, command, cwd, mcpServers } = JSON.parse(process.argv[2]);
const acp = await import(sdk);
const { agent: toAgent, client: toClient } = acp.methods;

/** Starts the agent, lets `work` drive it, ends its input, and checks that it exits with 0. */
async function withAgent(work) {
  const child = spawn(command[0], command.slice(1), { stdio: ["pipe", "pipe", "inherit"] });
  const exit = once(child, "exit");
  const editor = { updates: [], questions: [], onUpdate() {}, answer: () => assert.fail("nothing should be asked") };
  await acp
    .client({ name: "test" })
    .onNotification(toClient.session.update, ({ params }) => {
      editor.updates.push(params.update);
      editor.onUpdate(params.update);
    })
    .onRequest(toClient.session.requestPermission, ({ params }) => {
      editor.questions.push(params);
      return editor.answer(params);
    })
    .connectWith(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)), async (agent) => {
      const hello = await agent.request(toAgent.initialize, { protocolVersion: acp.PROTOCOL_VERSION });
      assert.equal(hello.agentCapabilities.loadSession, true);
      editor.prompt = async (sessionId, text) => {
        const response = await agent.request(toAgent.session.prompt, { sessionId, prompt: [{ type: "text", text }] });
        return response.stopReason;
      };
      editor.of = (kind) => editor.updates.filter((update) => update.sessionUpdate === kind);
      editor.text = (kind) => editor.of(kind).map((chunk) => chunk.content.text).join("");
      await work(agent, editor);
    });
  child.stdin.end();
  assert.deepEqual(await exit, [0, null]);
}

function allow({ options }) {
  const { optionId } = options.find((option) => option.kind === "allow_once");
  return { outcome: { outcome: "selected", optionId } };
}

const scenarios = {
  async task() {
    let sessionId;
    await withAgent(async (agent, editor) => {
      ({ sessionId } = await agent.request(toAgent.session.new, { cwd, mcpServers }));
      const cancel = () => agent.notify(toAgent.session.cancel, { sessionId });

      editor.answer = allow;
      assert.equal(await editor.prompt(sessionId, "Write."), "end_turn");
      const path = join(cwd, "a.txt");
      assert.deepEqual(editor.questions[0].toolCall.content[0], { type: "diff", path, newText: "one\n" });
      assert.equal(readFileSync(path, "utf8"), "one\n");
      assert.equal(editor.text("agent_message_chunk"), "Written.");

      editor.onUpdate = (update) => JSON.stringify(update.content ?? "").includes("started-42") && cancel();
      assert.equal(await editor.prompt(sessionId, "Run."), "cancelled");
      editor.onUpdate = () => {};

      editor.answer = async () => {
        await cancel();
        return { outcome: { outcome: "cancelled" } };
      };
      assert.equal(await editor.prompt(sessionId, "Write again."), "cancelled");
      assert.equal(existsSync(join(cwd, "b.txt")), false);

      // The command that was cancelled held this lock.
      await agent.request(toAgent.session.setMode, { sessionId, modeId: "allow_all" });
      assert.equal(await editor.prompt(sessionId, "Check."), "end_turn");
      assert.equal(editor.of("tool_call_update").at(-1).status, "completed");
    });

    await withAgent(async (agent, editor) => {
      const { sessions } = await agent.request(toAgent.session.list, { cwd });
      assert.deepEqual(sessions.map((session) => [session.sessionId, session.title]), [[sessionId, "Write."]]);
      const { modes } = await agent.request(toAgent.session.load, { sessionId, cwd, mcpServers });
      assert.equal(modes.currentModeId, "ask");
      assert.equal(await editor.prompt(sessionId, "Recall."), "end_turn");
      assert.equal(editor.text("user_message_chunk"), "Write.Run.Write again.Check.");
      assert.equal(editor.text("agent_message_chunk"), "Written.Free.Recalled.");
      assert.deepEqual(editor.of("tool_call").map((call) => call.kind), ["edit", "execute", "edit", "execute"]);
    });
  },

  async servers() {
    await withAgent(async (agent, editor) => {
      const { sessionId } = await agent.request(toAgent.session.new, { cwd, mcpServers });
      editor.answer = allow;
      assert.equal(await editor.prompt(sessionId, "Use them."), "end_turn");
      assert.equal(editor.questions.length, 2);
      assert.match(editor.text("agent_message_chunk"), /^\s*Warning: [^]*broken[^]*Used\.$/);
    });
  },
};

await scenarios[process.argv[3]]();
