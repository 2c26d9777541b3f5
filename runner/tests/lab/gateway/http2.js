// A server that speaks only HTTP/2: node http2.js ADDRESS CERTIFICATE. It repeats the request's headers in many ways.
const http2 = require("http2");
const zlib = require("zlib");
const [address, certificate] = process.argv.slice(-2);
const pem = require("fs").readFileSync(certificate);

async function serve(stream, headers) {
  stream.on("error", () => {});
  const echo = JSON.stringify(headers);
  const key = headers["x-key"] ?? "";
  console.log(echo);
  switch (headers[":path"].split("?")[0]) {
    case "/grpc":
      stream.respond({ ":status": 200, "content-type": "application/grpc" }, { waitForTrailers: true });
      stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": "0", "grpc-message": key }));
      return stream.pipe(stream);
    case "/gzip":
      stream.respond({ ":status": 200, "content-encoding": "gzip" });
      return stream.end(zlib.gzipSync(echo + " ".repeat(3e6)));
    case "/brotli":
      stream.respond({ ":status": 200, "content-encoding": "br" });
      return stream.end(zlib.brotliCompressSync(echo));
    case "/slowly":
      stream.respond({ ":status": 200 });
      for (const letter of `<${key}>`) {
        stream.write(letter);
        await new Promise((done) => setTimeout(done, 10));
      }
      return stream.end();
    default:
      stream.respond({ ":status": 200, "x-seen": key });
      stream.end(echo);
  }
}

http2.createServer().on("stream", serve).listen(80, address);
http2.createSecureServer({ key: pem, cert: pem }).on("stream", serve).listen(443, address);
