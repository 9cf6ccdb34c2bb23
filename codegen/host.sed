# Adapts the declarations that `jco guest-types` prints to what componentize-js accepts at run time.

# The declarations are joined into one file.
/^\/\/\/ <reference /d

/^ *export function /{
  # The bindings convert a number to a u64. An operation's number is always the host's own bigint.
  s/: (Millis|bigint)([ ,)])/: \1 | number\2/g
  # A trailing option may be left out. The loop works backwards from the last parameter.
  s/: Options\)/?: Options)/
  :previous
  s/([a-zA-Z]): ([^,]*) \| undefined, ([a-zA-Z]+\?:)/\1?: \2 | undefined, \3/
  t previous
}

# A record's absent option may be present as undefined.
s/^( *[a-zA-Z]+\?: .*),$/\1 | undefined,/

# The WIT has no name for the outcome that `complete` takes.
/^declare module .stepwell:task\/operations@/a\
  export type Completion = Result<Json, Failure>;
