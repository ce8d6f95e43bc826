//! What answers a scene's queries and actions.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Fake, Scene};
use crate::glue::requests::{Address, Answer, Command, Exit, HttpRequest, HttpResponse, Message};
use crate::glue::types::Failure;

type Listener = dyn Fn(&str, &[u8]) -> Option<Vec<u8>>;
type Shell = dyn Fn(&str, &str, &[u8]) -> (i32, String);

#[derive(Clone, Default)]
pub(super) struct Peers {
    listener: Option<Rc<Listener>>,
    shell: Option<Rc<Shell>>,
    /// By endpoint and target.
    unread: RefCell<BTreeMap<(String, String), Vec<u8>>>,
}

impl Peers {
    pub fn hang_up(&self) {
        self.unread.take();
    }
}

impl Scene {
    /// Answers each write to a connection: from the pod or Service and the bytes to what can then be read. With `None`
    /// it is unreachable.
    pub fn listener(self, answer: impl Fn(&str, &[u8]) -> Option<Vec<u8>> + 'static) -> Self {
        self.with(|fake| fake.peers.listener = Some(Rc::new(answer)))
    }

    /// Answers each command: from the pod, the command's name and its stdin to its exit code and its stdout.
    pub fn commands(self, answer: impl Fn(&str, &str, &[u8]) -> (i32, String) + 'static) -> Self {
        self.with(|fake| fake.peers.shell = Some(Rc::new(answer)))
    }
}

impl Fake {
    pub fn request(&self, to: &Address, message: &Message, is_action: bool) -> Result<Answer, Failure> {
        let Peers { listener, shell, unread } = &self.peers;
        let (target, connection) = (&to.target, (to.endpoint.clone(), to.target.clone()));
        let (what, content, answer) = match message {
            Message::Http(HttpRequest { method, path, body, .. }) => {
                let answer = self.service.as_ref().map(|service| service(method, path, body));
                let response =
                    |(status, body): (_, String)| HttpResponse { status, headers: Vec::new(), body: body.into() };
                (format!("{method} {path}"), body, answer.map(response).map(Answer::Http))
            }
            Message::Write(bytes) => {
                let answer = listener.as_ref().and_then(|listener| listener(target, bytes));
                let kept = answer.map(|answer| unread.borrow_mut().entry(connection).or_default().extend(answer));
                ("write".into(), bytes, kept.map(|()| Answer::Bytes(Vec::new())))
            }
            Message::Read => return Ok(Answer::Bytes(unread.borrow_mut().remove(&connection).unwrap_or_default())),
            Message::Run(Command { name, stdin }) => {
                let exit = |(code, stdout): (_, String)| Exit { code, stdout: stdout.into(), stderr: Vec::new() };
                (
                    format!("run {name}"),
                    stdin,
                    shell.as_ref().map(|shell| Answer::Exited(exit(shell(target, name, stdin)))),
                )
            }
        };
        let place = format!("{} {target}", to.endpoint);
        if is_action {
            let action = format!("{}: {what} {}", place.trim_end(), String::from_utf8_lossy(content));
            self.effects.borrow_mut().actions.push(action.trim_end().into());
        }
        answer.ok_or_else(|| crate::Error::new("Unreachable", format!("nothing in the scene answers at {place}")).0)
    }
}
