import type { VNode } from "preact";
import { Problem } from "../parts/basics.tsx";
import { Button } from "../parts/button.tsx";
import { Field, fieldsOf } from "../parts/fields.tsx";
import { keepToken } from "../session.ts";

export function SignIn({ wasWrong }: { wasWrong: boolean }): VNode {
  return (
    <form class="card sign-in" onSubmit={(event) => keepToken(fieldsOf(event).token ?? "")}>
      <h1>This host needs a token</h1>
      <p>
        Whoever runs it can make you one with <code>stepwell token create</code>. This browser keeps it until you sign
        out.
      </p>
      <Field label="Token" name="token" type="password" autocomplete="current-password" required />
      <Button tone="primary">Sign in</Button>
      <Problem text={wasWrong && "That token is wrong, or has been revoked."} />
    </form>
  );
}
