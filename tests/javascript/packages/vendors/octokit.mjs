import { generateKeyPairSync } from "node:crypto";
import { App, Octokit } from "octokit";

const client = (api) => new Octokit({ auth: "token", baseUrl: `${api}/github` });
const repository = { owner: "kari", repo: "shop" };

export const cases = {
  "a new issue": async (api) => (await client(api).rest.issues.create({ ...repository, title: "Blå" })).data,
  pages: (api) => client(api).paginate("GET /repos/{owner}/{repo}/issues", repository),
  GraphQL: (api) => client(api).graphql("query ($n: Int) { a(n: $n) }", { n: 1 }),
  "an app's token and webhook": async (api) => {
    const privateKey = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({
      type: "pkcs1",
      format: "pem",
    });
    const app = new App({
      appId: 1,
      privateKey,
      webhooks: { secret: "s" },
      Octokit: Octokit.defaults({ baseUrl: `${api}/github` }),
    });
    const { data } = await (await app.getInstallationOctokit(2)).rest.issues.listForRepo(repository);
    const signature = await app.webhooks.sign("{}");
    return [data, signature, await app.webhooks.verify("{}", signature), await app.webhooks.verify("[]", signature)];
  },
};

export const failures = {
  "no such repository": [
    (api) => client(api).rest.repos.get({ ...repository, repo: "absent" }),
    { code: "http-404", status: 404, retryable: false },
  ],
};
