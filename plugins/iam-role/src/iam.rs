//! IAM's wire format: a form goes out, and XML comes back.

use roxmltree::{Document, Node};
use trimtab_sdk::external::{Session, encode};
use trimtab_sdk::{Error, Result};

/// Nothing but another spec would help.
const TERMINAL: [&str; 3] = ["InvalidInput", "MalformedPolicyDocument", "ValidationError"];

/// IAM, for one role.
pub struct Iam<'a> {
    pub session: &'a Session,
    pub role: &'a str,
}

pub type Parameters = Vec<(String, String)>;

/// Actions with their parameters.
pub type Removals = Vec<(&'static str, Parameters)>;

pub fn parameters<const N: usize>(pairs: [(&str, &str); N]) -> Parameters {
    pairs.map(|(name, value)| (name.into(), value.into())).into()
}

impl Iam<'_> {
    /// The error's reason is IAM's code.
    pub fn call<T>(&self, action: &str, parameters: Parameters, read: impl FnOnce(Node<'_, '_>) -> T) -> Result<T> {
        let own = parameters.iter().map(|(name, value)| format!("&{name}={}", encode(value)));
        let form =
            format!("Action={action}&Version=2010-05-08&RoleName={}{}", encode(self.role), String::from_iter(own));
        let response = self
            .session
            .request("iam", "POST", "/")
            .body("application/x-www-form-urlencoded; charset=utf-8", form)
            .send()?;
        let body = String::from_utf8_lossy(&response.body);
        let document = Document::parse(body.trim_start());
        let root = document.as_ref().ok().map(Document::root_element);
        if let Some(root) =
            root.filter(|root| response.status == 200 && root.has_tag_name(format!("{action}Response").as_str()))
        {
            return Ok(read(root));
        }
        let [code, message] = ["Code", "Message"].map(|name| root.and_then(|root| text(root, name)));
        let code = code.unwrap_or_else(|| format!("Http{}", response.status));
        let message = format!("{action}: {code}: {}", message.unwrap_or_default());
        // IAM says this of a role or user that it has just made, too.
        let may_pass = message.contains("Invalid principal in policy");
        Err(if TERMINAL.contains(&code.as_str()) && !may_pass {
            Error::terminal(code, message)
        } else {
            Error::new(code, message)
        })
    }

    pub fn send(&self, action: &str, parameters: Parameters) -> Result<()> {
        self.call(action, parameters, |_| ())
    }

    /// A stale read may ask to remove what is gone already.
    pub fn remove(&self, action: &str, parameters: Parameters) -> Result<()> {
        unless_missing(self.send(action, parameters)).map(drop)
    }

    /// Grants come before removals, so that access has no gap and a `Deny` is never lifted early. Only at a quota do
    /// the `removals` that are due go first, and no more of them than it takes.
    pub fn add(&self, action: &str, parameters: Parameters, removals: &mut Removals) -> Result<()> {
        loop {
            match self.send(action, parameters.clone()) {
                Err(error) if error.reason() == "LimitExceeded" => {
                    let (action, parameters) = removals.pop().ok_or(error)?;
                    self.remove(action, parameters)?;
                }
                other => return other,
            }
        }
    }

    pub fn remove_all(&self, removals: Removals) -> Result<()> {
        removals.into_iter().try_for_each(|(action, parameters)| self.remove(action, parameters))
    }

    /// The members of every page.
    pub fn list<T>(&self, action: &str, read: impl Fn(Node<'_, '_>) -> T) -> Result<Vec<T>> {
        let (mut members, mut page) = (Vec::new(), Parameters::new());
        loop {
            let marker = self.call(action, page, |root| {
                members.extend(root.descendants().filter(|node| node.has_tag_name("member")).map(&read));
                text(root, "Marker").filter(|_| text(root, "IsTruncated").as_deref() == Some("true"))
            })?;
            match marker {
                Some(marker) => page = parameters([("Marker", &marker)]),
                None => return Ok(members),
            }
        }
    }
}

pub fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.reason() == "NoSuchEntity" => Ok(None),
        other => other.map(Some),
    }
}

/// Of the first element of this name, at any depth.
pub fn text(node: Node<'_, '_>, name: &str) -> Option<String> {
    Some(node.descendants().find(|node| node.has_tag_name(name))?.text()?.to_owned())
}

/// IAM percent-encodes the policies that it returns.
pub fn policy(node: Node<'_, '_>, name: &str) -> Option<String> {
    Some(percent_encoding::percent_decode_str(&text(node, name)?).decode_utf8_lossy().into_owned())
}
