//! Whose AWS credentials sign a request. One server on loopback plays STS, Pod Identity, the node's service and IAM.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde_json::json;

use super::{TRUST, example};
use crate::harness::{Server, World, reply, require};

const LATER: &str = "2999-01-01T00:00:00Z";

#[test]
fn a_pod_whose_own_role_fails_never_acts_with_the_nodes() {
    for (source, words) in [("irsa", "the web identity"), ("pod", "Pod Identity"), ("node", "the node")] {
        let (world, works) = (World::new(), Arc::new(AtomicBool::new(false)));
        let (asked, signers) = (Arc::<Mutex<Vec<String>>>::default(), Arc::<Mutex<Vec<String>>>::default());
        let shared = (works.clone(), asked.clone(), signers.clone());
        let server = Server::start(None, move |request| {
            let (works, asked, signers) = &shared;
            let service = request.uri().path().split('/').nth(1).unwrap();
            asked.lock().push(service.into());
            let keys = json!({"AccessKeyId": service, "SecretAccessKey": "s", "Token": "t", "Expiration": LATER, "Code": "Success"});
            let answer = match service {
                _ if service == source && !works.load(Ordering::Relaxed) => reply(403, ""),
                "irsa" => reply(
                    200,
                    format!(
                        "<R><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>irsa</AccessKeyId><SecretAccessKey>s</SecretAccessKey>\
                     <SessionToken>t</SessionToken><Expiration>{LATER}</Expiration></Credentials></AssumeRoleWithWebIdentityResult></R>"
                    ),
                ),
                "node" if !request.uri().path().ends_with("/role") => reply(200, "role"),
                "node" | "pod" => reply(200, keys.to_string()),
                _ => {
                    signers.lock().push(request.headers()["authorization"].to_str().unwrap().into());
                    reply(403, "")
                }
            };
            std::future::ready(answer)
        });
        let url = |service: &str| format!("http://127.0.0.1:{}/{service}", server.port);
        world.configure(&[example(&world, "iam-role", &url("iam"), "{}")]);
        world.write("token", "of the pod\n");

        // Nothing is inherited, and each service that the host could ask has an address on loopback.
        let mut command = world.command(&["run", "-f", "reconciler.yaml"]);
        let own =
            Vec::from_iter(command.get_envs().filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned()))));
        command.env_clear().envs(own).env("HOME", world.path(""));
        command.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", url("node")).env("AWS_ENDPOINT_URL_STS", url("irsa"));
        if source != "node" {
            command.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", url("pod"));
            command.env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", world.path("token"));
        }
        if source == "irsa" {
            command.env("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/pod");
            command.env("AWS_WEB_IDENTITY_TOKEN_FILE", world.path("token"));
        }
        world.spawn(&mut command);
        world.add("IamRole/r", &json!({"spec": {"name": "r", "assumeRolePolicyDocument": TRUST}}).to_string());
        world.expect_reason("IamRole/r", "PluginError", &["no credentials for iam", words]);
        assert!(asked.lock().iter().all(|service| service == source), "{source}: {:?}", asked.lock());

        works.store(true, Ordering::Relaxed);
        let signer = world.until(|| signers.lock().first().cloned().ok_or("IAM has got no request".into()));
        require(signer.contains(&format!("Credential={source}/")), || signer.clone()).unwrap();
    }
}
