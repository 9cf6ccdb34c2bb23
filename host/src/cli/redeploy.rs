//! Warns when a deploy loses settings. A bare component holds no manifest, so its version has only what the flags give.

use super::client::{Client, escape};
use super::terminal;
use crate::engine::types::{Created, VersionUse};
use crate::model::version::{Deployment, Version};

/// Compares a new version with the one that it has replaced. The deploy has succeeded, so this cannot fail it.
pub async fn warn_of_dropped_settings(client: &mut Client<'_>, deployed: &Created<Version>, has_manifest: bool) {
    if !deployed.is_new {
        return;
    }
    let new = &deployed.value;
    let Version { handler, version, previous: Some(previous), .. } = new else { return };
    let path = format!("/v1/handlers/{}/versions?", escape(handler));
    // The list is newest first.
    let Ok(versions) = client.list::<VersionUse>(&path, version.abs_diff(*previous) as usize + 1).await else { return };
    let Some(old) = versions.items.iter().find(|listed| listed.version.version == *previous) else { return };
    if has_manifest {
        // Other changes of a manifest affect only new runs, but this one turns away every caller at once.
        if old.version.deployment.webhook && !new.deployment.webhook {
            terminal::note(format_args!(
                "warning: /webhooks/{handler} now answers 404, because version {version} lacks `webhook = true`."
            ));
        }
        return;
    }
    let dropped = dropped(&old.version.deployment, &new.deployment);
    if !dropped.is_empty() {
        terminal::note(format_args!(
            "warning: version {version} of {handler} lacks these settings of version {previous}, because a .wasm file \
             has no manifest:\n  {}\nTo keep them, deploy the project's folder, give --manifest, or add those flags.",
            dropped.join("\n  ")
        ));
    }
}

/// Returns the flags that would restore what `new` lacks. Config values may be long, so they are left out.
fn dropped(old: &Deployment, new: &Deployment) -> Vec<String> {
    let keys = old.config.keys().filter(|key| !new.config.contains_key(*key));
    let origins = old.allow_http.iter().filter(|origin| !new.allow_http.contains(origin));
    let mut flags = Vec::from_iter(keys.map(|key| format!("--config {key}=...")));
    flags.extend(origins.map(|origin| format!("--allow-http {}", String::from(origin.clone()))));
    let queues = old.allow_queues.iter().filter(|queue| !new.allow_queues.contains(queue));
    flags.extend(queues.map(|queue| format!("--allow-queue {queue}")));
    flags.extend((old.webhook && !new.webhook).then(|| "--webhook".into()));
    let default = Deployment::new("");
    for (flag, old, new, default) in [
        ("--memory-mib", old.memory_mib, new.memory_mib, default.memory_mib),
        ("--cpu-ms", old.cpu_ms, new.cpu_ms, default.cpu_ms),
        ("--edition", old.edition, new.edition, default.edition),
    ] {
        if new == default && old != default {
            flags.push(format!("{flag} {old}"));
        }
    }
    flags
}
