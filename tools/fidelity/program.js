// Serves the Node program, as the Automation API serves an inline one. program.py is its twin, and says more.
"use strict";

const fs = require("node:fs");
const grpc = require("@grpc/grpc-js");
const pulumi = require("@pulumi/pulumi");
const { LanguageServer } = require("@pulumi/pulumi/automation/server");
const { LanguageRuntimeService } = require("@pulumi/pulumi/proto/language_grpc_pb");

/**
 * A value as JSON can hold it: an instance of a class becomes the name of the class.
 * @type {(value: any) => any}
 */
function plain(value) {
  if (Array.isArray(value)) return value.map(plain);
  if (value === null || typeof value !== "object") return value;
  return value.constructor === Object ? mapValues(value, plain) : value.constructor.name;
}

/** @type {(method: string, request?: object) => void} */
function log(method, request = {}) {
  fs.appendFileSync("log", JSON.stringify({ method, request: plain(request) }) + "\n");
}

/** @type {(name: string) => pulumi.ResourceHook | pulumi.ErrorHook} */
function hook(name) {
  const run = async (args) => {
    log("hook", { hook: name, ...args, errors: args.errors?.length ?? 0 });
    if (name === "fail" || name === "ignored") {
      await new Promise((resolve) => setTimeout(resolve, name === "fail" ? 400 : 0));
      throw new Error("planned failure");
    }
    return name === "retry" && args.errors.length < 2;
  };
  if (name === "retry" || name === "give-up") return new pulumi.ErrorHook(name, run);
  return new pulumi.ResourceHook(name, run, { onDryRun: name === "preview", ignoreErrors: name === "ignored" });
}

/** @type {(kind: string, owner: string) => pulumi.ResourceTransform} */
function transform(kind, owner) {
  return ({ type, name, props, opts }) => {
    if (type.startsWith("pulumi:")) return undefined;
    const { protect, retainOnDelete, ignoreChanges, version } = opts;
    log("transform", { name, owner, provider: Boolean(opts.provider), protect, retainOnDelete, ignoreChanges, version });
    if (kind === "tag") props = { ...props, tag: (props.tag ?? "") + owner };
    if (kind === "retain") opts = { ...opts, retainOnDelete: true };
    if (kind === "ignore") opts = { ...opts, ignoreChanges: ["v"] };
    return kind === "nothing" ? undefined : { props, opts };
  };
}

/** @type {(spec: any) => pulumi.StateMigration} */
function migration({ moves, marks }) {
  return ({ urn, oldState }) => {
    const fields = ["urn", "type", "custom", "id", "parent", "inputs", "outputs", "protect", "retainOnDelete"];
    log("migration", { of: urn, state: oldState.map((old) => Object.fromEntries(fields.map((key) => [key, old[key]]))) });
    const newState = oldState.map((old) => {
      const marked = marks && !old.type.startsWith("pulumi:") ? { inputs: { ...old.inputs, migrated: true } } : {};
      return { ...old, ...moves?.[old.urn], ...marked };
    });
    const successors = oldState.filter((old) => moves?.[old.urn]).map((old) => [old.urn, moves[old.urn].urn]);
    return moves || marks ? { newState, successors: Object.fromEntries(successors) } : undefined;
  };
}

/** @type {pulumi.ResourceTransformation} */
function transformation({ type, props, opts }) {
  return type.startsWith("pulumi:") ? undefined : { props: { ...props, changed: true }, opts };
}

/** @type {(object: object, change: (value: any, key: string) => any) => Record<string, any>} */
function mapValues(object, change) {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));
}

class Program {
  made = {};
  outs = {};

  /** @param {any} step */
  constructor(step) {
    this.step = step;
    this.hooks = Object.fromEntries(step.hooks.map((name) => [name, hook(name)]));
    this.ended = new Promise((resolve) => (this.end = resolve));
  }

  /** @type {(tree: any) => any} */
  value(tree) {
    if (Array.isArray(tree)) return tree.map((item) => this.value(item));
    if (tree === null || typeof tree !== "object") return tree;
    switch (tree.$) {
      case undefined:
        return mapValues(tree, (member) => this.value(member));
      case "secret":
        return pulumi.secret(this.value(tree.value));
      case "asset":
        return new pulumi.asset.StringAsset(tree.text);
      case "archive":
        return new pulumi.asset.AssetArchive({ file: new pulumi.asset.StringAsset(tree.text) });
      case "out":
        return this.outs[tree.of];
      case "reference":
        return this.made[tree.of];
      default:
        return this.made[tree.of][tree.$];
    }
  }

  /** @type {(name: string, given: any, owner: string) => any} */
  option(name, given, owner) {
    if (["parent", "provider", "deletedWith"].includes(name)) return this.made[given];
    if (["dependsOn", "replaceWith", "providers"].includes(name)) return given.map((key) => this.made[key]);
    if (name === "aliases") return given.map((alias) => alias.urn ?? mapValues(alias, (part) => part ?? undefined));
    if (name === "hooks") return mapValues(given, (names) => names.map((each) => this.hooks[each]));
    if (name === "transforms") return given.map((kind) => transform(kind, owner));
    if (name === "stateMigrations") return given.map(migration);
    if (name === "transformations") return [transformation];
    return this.value(given);
  }

  /** @type {(spec: any) => Promise<void>} */
  async register({ key, kind, fullName: name, token, ...spec }) {
    const { package: packageName, ...given } = spec.options;
    const inputs = this.value(spec.inputs);
    const options = mapValues(given, (value, option) => this.option(option, value, key));
    const props = { v: undefined, out: undefined, ...inputs };
    const reference =
      packageName &&
      pulumi.runtime.registerPackage({
        baseProviderName: "mock",
        baseProviderVersion: "1.0.0",
        baseProviderDownloadUrl: "",
        packageName,
        packageVersion: "2.0.0",
        base64Parameter: "cA==",
        extension: packageName !== "sub",
      });
    let resource, out;
    if (kind === "invoke") {
      out = pulumi.runtime.invokeOutput("mock:index:echo", { ...inputs, key }, options).apply((result) => result?.out);
    } else if (kind === "call") {
      const receiver = this.made[spec.of];
      const result = pulumi.runtime.call("mock:index:Remote/ping", { ...inputs, __self__: receiver }, receiver);
      out = result.apply((returned) => returned?.out);
    } else if (kind === "exists") {
      out = pulumi.runtime.existsResource(token, this.value(spec.id), inputs, options);
    } else if (kind === "provider") {
      resource = new pulumi.ProviderResource("mock", name, inputs, options);
      out = resource.urn;
    } else if (kind === "component") {
      const [ended, outputs] = [this.ended, { v: inputs.v ?? "plain" }];
      class Group extends pulumi.ComponentResource {
        registerOutputs() {
          ended.then(() => super.registerOutputs(outputs));
        }
      }
      resource = new Group(token, name, inputs, options);
      out = resource.urn;
    } else if (kind === "stash") {
      resource = new pulumi.Stash(name, { input: inputs.v ?? "plain" }, options);
      out = resource.output;
    } else if (kind === "remote") {
      resource = new pulumi.ComponentResource(token, name, props, options, true);
      out = resource.out;
    } else {
      if (kind === "read") options.id = this.value(spec.id);
      if (kind === "get") options.urn = await this.made[spec.of].urn.promise();
      resource = new pulumi.CustomResource(token, name, props, options, false, reference);
      out = resource.out;
    }
    [this.made[key], this.outs[key]] = [resource, out];
    const [of, value, known, secret] = await Promise.all([resource?.urn.promise(), out.promise(), out.isKnown, out.isSecret]);
    log("result", { key, of, out: value, known, secret });
  }

  /** @type {() => Promise<object>} */
  async run() {
    log("begin");
    for (const kind of this.step.transforms) {
      if (kind === "invoke") {
        pulumi.runtime.registerInvokeTransform(({ args, opts }) => ({ args: { ...args, added: true }, opts }));
      } else {
        pulumi.runtime.registerResourceTransform(transform(kind, "stack"));
      }
    }
    await Promise.all(Object.values(this.hooks).map((registered) => registered.__registered));
    for (const spec of this.step.resources) await this.register(spec);
    log("end");
    this.end();
    return { done: true };
  }
}

// A program that failed leaves rejected promises behind, which must not end the next one.
process.on("unhandledRejection", () => {});
process.on("uncaughtException", () => {});
process.stdin.on("end", () => process.exit()).resume();

const server = new grpc.Server();
const program = () => new Program(JSON.parse(fs.readFileSync("program.json", "utf8"))).run();
server.addService(LanguageRuntimeService, new LanguageServer(program));
server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (_, port) => console.log(String(port)));
