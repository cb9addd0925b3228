#!/usr/bin/env node
// A plain provider on Pulumi's Node SDK. Its package is `memory`, and its resources last as long as its process.
//
// MEMORY_FAULT asks for one of `faults` below in each call of MEMORY_FAULT_METHOD (by default, Create).
"use strict";

const { randomUUID } = require("node:crypto");
const fs = require("node:fs");
const { isDeepStrictEqual } = require("node:util");
const pulumi = require("@pulumi/pulumi");
const schema = require("./schema.json");

const { specialSigKey, specialSecretSig, unknownValue } = pulumi.runtime;
const leaked = [];

/** @param {number} rounds @returns {number} */
function checksum(rounds) {
  let sum = 0;
  for (let i = 0; i < rounds; i++) sum = Math.imul(sum ^ (i & 0xff), 16777619);
  return sum;
}

/** @param {number} rounds @returns {number} */
function scramble(rounds) {
  let bits = 1;
  for (let i = 0; i < rounds; i++) {
    bits ^= bits << 13;
    bits ^= bits >>> 17;
    bits ^= bits << 5;
  }
  return bits;
}

const faults = {
  // MEMORY_WORK is how much of its usual work `checksum` does, in percent.
  work: () => leaked.push(checksum(140_000 * Number(process.env.MEMORY_WORK ?? 100)), scramble(12_000_000)),
  spin: function spinForever() {
    for (;;);
  },
  block: () => new Promise(() => {}),
  crash() {
    console.error("fatal: the memory provider was asked to crash");
    process.exit(7);
  },
  uncaught: () =>
    new Promise((resolve) =>
      setImmediate(function throwLater() {
        setImmediate(resolve);
        throw new Error("nobody catches this");
      }),
    ),
  "leak-memory": () => leaked.push(Buffer.alloc(20_000, 1)),
  "leak-descriptor": () => fs.openSync("/dev/null"),
};

const { MEMORY_FAULT: fault, MEMORY_FAULT_METHOD: faultyMethod = "Create" } = process.env;
if (fault && !Object.hasOwn(faults, fault)) {
  throw new Error(`MEMORY_FAULT must be one of ${Object.keys(faults).join(", ")}`);
}

const isSecret = (value) => value?.[specialSigKey] === specialSecretSig;
const revealed = (value) => (isSecret(value) ? revealed(value.value) : value);

function failures(inputs) {
  const fits = { string: (value) => typeof value === "string", integer: Number.isInteger };
  const isWrong = ([property, { type }]) => {
    const value = revealed(inputs[property]) ?? unknownValue;
    return type && value !== unknownValue && !fits[type](value);
  };
  return Object.entries(schema.resources["memory:index:Item"].inputProperties)
    .filter(isWrong)
    .map(([property, { type }]) => ({ property, reason: `${property} must be of type ${type}` }));
}

const items = new Map();

const methods = {
  check(_urn, _olds, news) {
    const isPlain = typeof news.password === "string";
    const inputs = isPlain ? { ...news, password: { [specialSigKey]: specialSecretSig, value: news.password } } : news;
    return { inputs, failures: failures(news) };
  },
  diff(_id, _urn, olds, news) {
    // Otherwise the engine compares the inputs.
    return isDeepStrictEqual(revealed(olds.key), revealed(news.key)) ? {} : { changes: true, replaces: ["key"] };
  },
  create(_urn, inputs) {
    const id = randomUUID();
    items.set(id, inputs);
    return { id, outs: inputs };
  },
  read(id) {
    return items.has(id) ? { id, props: items.get(id), inputs: items.get(id) } : { id: "", props: {} };
  },
  update(id, _urn, _olds, news) {
    items.set(id, news);
    return { outs: news };
  },
  delete(id) {
    items.delete(id);
  },
};

const provider = { version: schema.version, schema: JSON.stringify(schema) };
for (const [name, method] of Object.entries(methods)) {
  provider[name] = async (...request) => {
    if (fault && name === faultyMethod.toLowerCase()) {
      await faults[fault]();
    }
    return method(...request);
  };
}
pulumi.provider.main(provider, process.argv.slice(2));
