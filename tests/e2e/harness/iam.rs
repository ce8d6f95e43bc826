//! moto on loopback with signature checks on, behind a proxy that records and disturbs the host's calls.

use std::process::Command;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use ring::hmac;
use trimtab_testbed::{Process, Scratch, moto_server};

use super::server::{Reply, Server, reply};
use super::{eventually, in_time};

type Keys = (String, String);

struct Moto {
    url: String,
    client: reqwest::Client,
    admin: Keys,
    /// May do all but `iam:UntagRole`.
    restricted: Keys,
    _process: (Process, Scratch),
}

static MOTO: LazyLock<Moto> = LazyLock::new(|| {
    let (folder, mut command) = (Scratch::new().unwrap(), Command::new(moto_server().unwrap()));
    command
        .args(["-H", "127.0.0.1", "-p", "0"])
        .env("INITIAL_NO_AUTH_ACTION_COUNT", "6")
        .env("AWS_EC2_METADATA_DISABLED", "true");
    let process = Process::spawn(&mut command, &folder.join("moto.log")).unwrap();
    let url = eventually(|| {
        Some(process.log())
            .and_then(|log| Some(log.split_once("Running on ")?.1.split_once('\n')?.0.into()))
            .ok_or_else(|| process.log())
    });
    let _ = super::tls::cryptography().install_default();
    let (client, none) =
        (reqwest::Client::builder().no_proxy().build().unwrap(), ("none".to_owned(), "none".to_owned()));
    let mut moto = Moto { url, client, admin: none.clone(), restricted: none, _process: (process, folder) };
    [moto.admin, moto.restricted] = [("admin", "Nothing"), ("restricted", "UntagRole")].map(|(user, denied)| {
        let statements = [("Allow", "*"), ("Deny", denied)].map(|(effect, action)| serde_json::json!({"Effect": effect, "Action": format!("iam:{action}"), "Resource": "*"}));
        let policy = serde_json::json!({"Version": "2012-10-17", "Statement": statements}).to_string();
        moto.call("CreateUser", &[("UserName", user)]);
        moto.call("PutUserPolicy", &[("UserName", user), ("PolicyName", "p"), ("PolicyDocument", &policy)]);
        let (_, made) = moto.call("CreateAccessKey", &[("UserName", user)]);
        (texts(&made, "AccessKeyId").remove(0), texts(&made, "SecretAccessKey").remove(0))
    });
    moto
});

fn texts(xml: &str, element: &str) -> Vec<String> {
    let inside = xml
        .split(&format!("<{element}>"))
        .skip(1)
        .map(|rest| rest.split('<').next().unwrap().to_owned())
        .collect::<Vec<_>>();
    inside.iter().map(|text| percent_decode_str(text).decode_utf8_lossy().into_owned()).collect()
}

impl Moto {
    /// Signed here, with no help from the code under test.
    fn call(&self, action: &str, parameters: &[(&str, &str)]) -> (u16, String) {
        let encoded =
            parameters.iter().map(|(name, value)| format!("&{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC)));
        let body = format!("Action={action}&Version=2010-05-08{}", String::from_iter(encoded));
        let (time, hash) = (jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string(), |text: &str| {
            trimtab_contract::digest(text.as_bytes())[7..].to_owned()
        });
        let (sum, names) = (hash(&body), "host;x-amz-content-sha256;x-amz-date");
        let scope = format!("{}/us-east-1/iam/aws4_request", &time[..8]);
        let request = format!(
            "POST\n/\n\nhost:{}\nx-amz-content-sha256:{sum}\nx-amz-date:{time}\n\n{names}\n{sum}",
            &self.url[7..]
        );
        let signed = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", hash(&request));
        let sign = |key: Vec<u8>, text: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        };
        let signature = scope.split('/').chain([signed.as_str()]).fold(format!("AWS4{}", self.admin.1).into(), sign);
        let signature = String::from_iter(signature.iter().map(|byte| format!("{byte:02x}")));
        let authorization = format!(
            "AWS4-HMAC-SHA256 Credential={}/{scope}, SignedHeaders={names}, Signature={signature}",
            self.admin.0
        );
        let request = self
            .client
            .post(&self.url)
            .header("Authorization", authorization)
            .header("x-amz-date", time)
            .header("x-amz-content-sha256", sum);
        in_time(async {
            let response =
                request.header("Content-Type", "application/x-www-form-urlencoded").body(body).send().await.unwrap();
            (response.status().as_u16(), response.text().await.unwrap())
        })
    }
}

pub enum Interference {
    /// Answers in moto's place, with a status and an error code.
    Refuse(u16, &'static str),
    /// The same with a message.
    RefuseSaying(u16, &'static str, &'static str),
    /// Runs before moto gets the call.
    First(Box<dyn FnOnce() + Send>),
    /// Runs in place of an answer, after moto has got the call or without that.
    Hang { delivered: bool, then: Box<dyn FnOnce() + Send> },
}

#[derive(Default)]
struct State {
    calls: Vec<String>,
    /// Each waits for the one before it.
    planned: Vec<(&'static str, Option<Interference>)>,
}

pub struct Iam {
    proxy: Server,
    state: Arc<Mutex<State>>,
}

impl Iam {
    pub fn start() -> Self {
        LazyLock::force(&MOTO);
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        Self { proxy: Server::start(None, move |request| forward(shared.clone(), request)), state }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.proxy.port)
    }

    pub fn give_keys(command: &mut Command, restricted: bool) {
        let (id, secret) = if restricted { &MOTO.restricted } else { &MOTO.admin };
        command.env("AWS_ACCESS_KEY_ID", id).env("AWS_SECRET_ACCESS_KEY", secret).env_remove("AWS_SESSION_TOKEN");
        command.env("AWS_EC2_METADATA_DISABLED", "true");
    }

    /// As someone else, past the proxy.
    #[track_caller]
    pub fn call(&self, action: &str, parameters: &[(&str, &str)]) -> String {
        let (status, answer) = MOTO.call(action, parameters);
        assert_eq!(status, 200, "{answer}");
        answer
    }

    /// The texts of an element in the answer about a role. None if there is no such role.
    pub fn read(&self, role: &str, action: &str, element: &str) -> Vec<String> {
        let (status, answer) = MOTO.call(action, &[("RoleName", role), ("MaxItems", "1000")]);
        assert!(matches!(status, 200 | 404), "{answer}");
        texts(&answer, element)
    }

    /// The host's calls since the last time, as decoded forms.
    pub fn take_calls(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().calls)
    }

    pub fn take_writes(&self) -> Vec<String> {
        self.take_calls().into_iter().filter(|call| !call.starts_with("Get") && !call.starts_with("List")).collect()
    }

    /// For the next call of this action. With no interference, later ones only wait for it.
    pub fn at(&self, action: &'static str, interference: Option<Interference>) {
        self.state.lock().planned.push((action, interference));
    }
}

async fn forward(state: Arc<Mutex<State>>, request: http::Request<bytes::Bytes>) -> Reply {
    let (head, body) = request.into_parts();
    let call = percent_decode_str(str::from_utf8(&body).unwrap()).decode_utf8_lossy().replace("Action=", "");
    let interference = {
        let mut state = state.lock();
        let is_due = state.planned.first().is_some_and(|(action, _)| call.starts_with(&format!("{action}&")));
        state.calls.push(call);
        is_due.then(|| state.planned.remove(0).1).flatten()
    };
    let deliver = async || {
        let response = MOTO.client.post(&MOTO.url).headers(head.headers).body(body).send().await.unwrap();
        reply(response.status().as_u16(), response.bytes().await.unwrap())
    };
    let refusal = |status, code: &str, message: &str| {
        reply(
            status,
            format!("<ErrorResponse><Error><Code>{code}</Code><Message>{message}</Message></Error></ErrorResponse>"),
        )
    };
    match interference {
        None => deliver().await,
        Some(Interference::Refuse(status, code)) => refusal(status, code, ""),
        Some(Interference::RefuseSaying(status, code, message)) => refusal(status, code, message),
        Some(Interference::First(action)) => {
            tokio::task::spawn_blocking(action).await.unwrap();
            deliver().await
        }
        Some(Interference::Hang { delivered, then }) => {
            if delivered {
                deliver().await;
            }
            then();
            std::future::pending().await
        }
    }
}
