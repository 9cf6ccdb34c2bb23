//! Which file an import gets in each edition, and what the bundle keeps of a module's meaning.

use crate::support::*;

fn project(files: &[(&str, &str)], imports: &str, output: &str) -> Folder {
    let folder = Folder::new();
    folder.write("handler.toml", "name = 'h'\nlanguage = 'typescript'\nedition = 2\n");
    let source = format!(
        "import {{ handler }} from '@stepwell/sdk'; {imports};
         const failure = async (use) => {{ try {{ await use(); }} catch (e) {{ return `${{e.code}} ${{e.message}}`; }} }};
         export default handler(async () => {output});"
    );
    folder.write("handler.ts", source);
    files.iter().for_each(|(name, text)| folder.write(name, text));
    folder
}

async fn output(folder: &Folder, edition: &str) -> Value {
    folder.run(&["run", ".", "--edition", edition]).await.json()
}

#[tokio::test]
async fn edition_1_resolves_as_a_browser_would_and_edition_2_as_node_would() {
    let files = [
        ("node_modules/maps/package.json", r#"{"exports": {"worker": "./worker.js", "node": "./node.js"}}"#),
        ("node_modules/maps/worker.js", "module.exports = 'worker'"),
        ("node_modules/maps/node.js", "module.exports = 'node'"),
        ("node_modules/fields/package.json", r#"{"main": "main.js", "module": "module.js"}"#),
        ("node_modules/fields/module.js", "export default 'module'"),
        ("node_modules/fields/main.js", "module.exports = 'main'"),
        ("node_modules/empties/package.json", r#"{"browser": {"util": false}}"#),
        ("node_modules/empties/index.js", "module.exports = typeof require('util').format"),
        ("node_modules/path/index.js", "exports.sep = 'port'"),
    ];
    let imports = "import maps from 'maps'; import fields from 'fields'; import empties from 'empties';
                   import { sep } from 'path'; import * as prefixed from 'node:path'; import { format } from 'node:util'";
    let folder =
        project(&files, imports, "[maps, fields, empties, sep, prefixed.sep, format('%d', 1), process.env.NODE_ENV]");
    assert_eq!(
        output(&folder, "1").await,
        json!(["worker", "module", "undefined", "port", "port", "1", "development"])
    );
    assert_eq!(output(&folder, "2").await, json!(["node", "main", "function", "/", "/", "1", null]));
}

#[tokio::test]
async fn a_project_s_own_module_may_have_a_built_in_s_name() {
    let files =
        [("tsconfig.json", r#"{"compilerOptions": {"baseUrl": "src"}}"#), ("src/events.ts", "export default 1")];
    let folder = project(&files, "import own from 'events'; import node from 'node:events'", "[own, node.name]");
    assert_eq!(output(&folder, "2").await, json!([1, "EventEmitter"]));
}

#[tokio::test]
async fn every_built_in_loads_and_has_each_name_that_node_20_exports() {
    let table = std::fs::read(root().join("guest-sdk/typescript/builder/resolve/exports.json")).unwrap();
    let table: serde_json::Map<String, Value> = serde_json::from_slice(&table).unwrap();
    let check = |(name, kinds): (&String, &Value)| {
        let (functions, values) = (&kinds["functions"], &kinds["values"]);
        format!("...lacks('{name}', await import('{name}'), require('{name}'), {functions}, {values})")
    };
    let lacks = "const lacks = (name, imported, required, functions, values) => [
        ...functions.split(' ').filter((key) => key && typeof imported[key] !== 'function'),
        ...values.split(' ').filter((key) => key && !(key in imported)),
        ...`${functions} ${values}`.split(' ').filter((key) => key && name !== 'process' && !(key in required)),
        ...(name === 'module' || imported.default === required ? [] : ['default']),
    ].map((key) => `${name}.${key}`)";
    let folder = project(&[], lacks, &format!("[{}]", Vec::from_iter(table.iter().map(check)).join(",")));
    assert_eq!(output(&folder, "2").await, json!([]));
}

#[tokio::test]
async fn what_cannot_work_fails_by_name_when_it_is_used() {
    let lazy = "exports.optional = () => require('absent'); exports.computed = (name) => require(name);
                exports.native = () => require('./build/fast'); exports.wasm = () => require('./fast.wasm');
                exports.imported = () => import('absent');
                try { require('absent'); } catch (error) { exports.caught = error.code; }";
    let files = [
        ("node_modules/lazy/index.js", lazy),
        ("node_modules/lazy/build/fast.node", "\0"),
        ("node_modules/lazy/fast.wasm", "\0"),
    ];
    let imports = "import lazy from 'lazy'; import { spawn } from 'node:child_process'; import * as v8 from 'v8';
                   import { DatabaseSync } from 'node:sqlite'";
    let uses = "[lazy.caught, ...await Promise.all([
        () => spawn('ls'), () => new DatabaseSync(), () => v8.promiseHooks.onInit(), () => require('dgram').createSocket(),
        lazy.optional, lazy.imported, () => lazy.computed('other'), lazy.native, lazy.wasm].map(failure))]";
    let output = output(&project(&files, imports, uses), "2").await;
    let wanted = [
        "MODULE_NOT_FOUND",
        "ERR_UNSUPPORTED child_process.spawn is not supported",
        "ERR_UNSUPPORTED sqlite.DatabaseSync is not supported",
        "ERR_UNSUPPORTED v8.promiseHooks.onInit is not supported",
        "ERR_UNSUPPORTED dgram.createSocket is not supported",
        "MODULE_NOT_FOUND Cannot find module 'absent'",
        "ERR_MODULE_NOT_FOUND Cannot find module 'absent'",
        "MODULE_NOT_FOUND Cannot find module 'other'",
        "ERR_UNSUPPORTED the native addon node_modules/lazy/build/fast.node is not supported",
        "ERR_UNSUPPORTED the WebAssembly module node_modules/lazy/fast.wasm is not supported",
    ];
    for (at, part) in wanted.into_iter().enumerate() {
        assert_mentions(&output[at], &[part]);
    }
}

#[tokio::test]
async fn a_module_keeps_its_names_its_json_and_its_require() {
    let esm = "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);
               export class Twin { static make() { return new Twin(); } } export function twin() {}
               export const required = [require('./data.json').n, require('node:path').sep];";
    let files = [
        ("node_modules/esm/index.mjs", esm),
        ("node_modules/esm/data.json", r#"{"n": 1}"#),
        ("data.json", r#"{"n": 2}"#),
        ("place.cjs", "module.exports = [__dirname, require.main === module]"),
    ];
    let imports = "import * as esm from 'esm/index.mjs'; import data from './data.json' with { type: 'json' };
                   import place from './place.cjs'; class Twin {} const twin = () => {}";
    let names = "[[Twin, esm.Twin, twin, esm.twin].map((f) => f.name), esm.required, data.n, place, import.meta.url]";
    let wanted =
        json!([["Twin", "Twin", "twin", "twin"], [1, "/"], 2, ["/handler", false], "file:///handler/bundle.js"]);
    let folder = project(&files, imports, names);
    assert_eq!(output(&folder, "2").await, wanted);
    folder.write("data.json", r#"{"n": 3}"#);
    assert_eq!(output(&folder, "2").await[2], 3);
}

#[tokio::test]
async fn an_import_that_cannot_be_bundled_fails_the_build_with_its_place() {
    let folder = project(&[], "import('absent')", "1");
    folder.run(&["build"]).await.fails_with(&["Could not resolve \"absent\"", "handler.ts:1", "`dependencies`"]);
    let folder = project(&[("tsconfig.json", r#"{"extends": "./base.json"}"#)], "", "1");
    folder.run(&["build"]).await.fails_with(&["Cannot find base config file", "tsconfig.json:1"]);
    assert_eq!(output(&folder, "1").await, 1);
}

#[tokio::test]
async fn a_component_is_the_same_wherever_it_is_built() {
    let mut components = Vec::new();
    for home in ["a", "some/where/100% else é"] {
        let folder = Folder::new();
        folder.write(&format!("{home}/handler.toml"), "name = 'h'\nlanguage = 'typescript'\nedition = 2\n");
        folder.write(
            &format!("{home}/node_modules/one/index.js"),
            "require('module'); module.exports = require('stream')",
        );
        let source =
            "import { handler } from '@stepwell/sdk'; import one from 'one'; export default handler(() => one.name)";
        folder.write(&format!("{home}/handler.ts"), source);
        let component = std::fs::read(folder.run(&["build", home]).await.ok().trim()).unwrap();
        let text = String::from_utf8_lossy(&component);
        for path in [folder.path().file_name().unwrap().to_str().unwrap(), ".cache", "stepwell/typescript-"] {
            assert!(!text.contains(path), "the component names {path}");
        }
        components.push(component);
    }
    assert!(components[0] == components[1]);
}

#[tokio::test]
async fn a_stack_has_the_right_line_after_many_wrapped_modules() {
    let modules = Vec::from_iter((0..20).map(|number| {
        (
            format!("a/long/path/{number}.cjs"),
            format!("{}module.exports = () => new Error().stack;\n0;", "\n".repeat(number)),
        )
    }));
    let files = Vec::from_iter(modules.iter().map(|(name, text)| (name.as_str(), text.as_str())));
    let calls = Vec::from_iter(modules.iter().map(|(name, _)| format!("require('./{name}')()")));
    let stacks = output(&project(&files, "", &format!("[{}]", calls.join(","))), "2").await;
    for number in 0..20 {
        let first_frame = stacks[number].as_str().unwrap().lines().nth(1).unwrap().trim_end_matches(')');
        assert!(first_frame.ends_with(&format!("a/long/path/{number}.cjs:{}", number + 1)), "{first_frame}");
    }
}

#[tokio::test]
async fn create_require_bundles_what_is_called_and_nothing_that_is_only_mentioned() {
    let imports = r#"import { createRequire as make } from 'node:module';
        const load = make(import.meta.url), require = make(import.meta.url);
        // require("./secret.json")
        const text = 'load("./secret.json")'"#;
    let files = [("secret.json", r#""open-sesame""#), ("a.json", "1"), ("b.json", "2")];
    let folder = project(&files, imports, "[load('./a.json'), make(import.meta.url)('./b.json'), text.length]");
    assert_eq!(output(&folder, "2").await, json!([1, 2, 21]));
    let component = std::fs::read(folder.path().join(".build/handler.wasm")).unwrap();
    assert!(!String::from_utf8_lossy(&component).contains("open-sesame"));
}

#[tokio::test]
async fn in_edition_1_a_package_still_falls_back_from_a_module_that_cannot_work() {
    let source = "try { require('fs'); module.exports = 'fs'; } catch { module.exports = 'fallback'; }";
    let uses =
        "[chosen, await import('node:child_process').then(() => 'loaded', () => 'refused'), require('path').sep]";
    let folder = project(&[("node_modules/either/index.js", source)], "import chosen from 'either'", uses);
    assert_eq!(output(&folder, "1").await, json!(["fallback", "refused", "/"]));
    assert_eq!(output(&folder, "2").await, json!(["fs", "loaded", "/"]));
}

#[tokio::test]
async fn a_commonjs_nanoid_keeps_its_exports() {
    let files = [
        ("node_modules/nanoid/index.js", "module.exports = () => 'pooled'"),
        ("node_modules/nanoid/index.browser.js", "module.exports = () => 'fresh'"),
    ];
    let folder = project(&files, "import nanoid from 'nanoid'", "[nanoid(), require('nanoid')()]");
    assert_eq!(output(&folder, "2").await, json!(["fresh", "fresh"]));
}
