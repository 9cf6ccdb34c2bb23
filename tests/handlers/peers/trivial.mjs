// Answers 3 to everything, to show how fast the load generator can go.
import http from "node:http";

http.createServer((_, response) => response.end("3")).listen(Number(process.argv[2]), "127.0.0.1");
