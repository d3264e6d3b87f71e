#!/bin/sh
set -eu
mkdir -p /tmp/library /tmp/project
npm config set offline=true audit=false fund=false update-notifier=false
cd /tmp/library
echo '{"name": "library", "version": "1.0.0", "bin": {"library": "bin.js"}}' >package.json
printf '#!/usr/bin/env node\nconsole.log("installed")\n' >bin.js
npm pack --silent >/dev/null
cd /tmp/project
echo '{"scripts": {"test": "library && node test.js"}}' >package.json
cat >test.js <<'END'
const { execSync } = require("child_process"), http = require("http"), os = require("os");
const { Worker } = require("worker_threads");

console.log(Object.keys(os.networkInterfaces()).join(), execSync("echo child").toString().trim());
new WebAssembly.Memory({ initial: 1 });
const server = http.createServer((request, response) => response.end("served")).listen(0, "127.0.0.1", () =>
  http.get({ host: "127.0.0.1", port: server.address().port }, (response) => response.on("data", (data) => {
    console.log(data.toString());
    server.close();
    new Worker("console.log('worker')", { eval: true });
  })));
END
npm install --silent ../library/library-1.0.0.tgz
npm test --silent
