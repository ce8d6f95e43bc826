//! A client of Valkey that writes without a pause, and notes which writes were confirmed.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, bail};

const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(20);

pub struct Client {
    password: String,
    /// Where the Service leads.
    address: Mutex<String>,
    confirmed: Mutex<Vec<usize>>,
    next: AtomicUsize,
}

pub struct Connection(BufReader<TcpStream>);

impl Client {
    /// It writes until it is dropped.
    pub fn start(password: String) -> Arc<Self> {
        let client =
            Arc::new(Self { password, address: Mutex::default(), confirmed: Mutex::default(), next: 0.into() });
        let weak = Arc::downgrade(&client);
        std::thread::spawn(move || {
            while let Some(client) = weak.upgrade() {
                let address = lock(&client.address).clone();
                let _ = client.connect(&address).map(|mut connection| client.write(&mut connection));
                std::thread::sleep(PAUSE);
            }
        });
        client
    }

    pub fn lead_to(&self, address: &str) {
        *lock(&self.address) = address.into();
    }

    pub fn connect(&self, address: &str) -> Result<Connection> {
        let stream = TcpStream::connect_timeout(&format!("{address}:6379").parse()?, PATIENCE)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let mut connection = Connection(BufReader::new(stream));
        connection.ask(&format!("AUTH {}", self.password)).map(|_| connection)
    }

    /// Returns whether the write was confirmed.
    pub fn write(&self, connection: &mut Connection) -> bool {
        let number = self.next.fetch_add(1, Ordering::Relaxed);
        let replicas = connection.ask(&format!("APPEND numbers {number},")).and_then(|_| connection.ask("WAIT 1 500"));
        let is_confirmed = replicas.is_ok_and(|replicas| replicas != "0");
        lock(&self.confirmed).extend(is_confirmed.then_some(number));
        is_confirmed
    }

    pub fn confirmed(&self) -> Vec<usize> {
        lock(&self.confirmed).clone()
    }
}

impl Connection {
    pub fn ask(&mut self, command: &str) -> Result<String> {
        self.0.get_ref().write_all(format!("{command}\r\n").as_bytes())?;
        let (mut line, mut text) = (String::new(), String::new());
        self.0.read_line(&mut line)?;
        match line.trim_end().split_at_checked(1) {
            Some(("+" | ":", answer)) => text = answer.into(),
            Some(("$", length)) => _ = (&mut self.0).take(length.parse::<u64>()? + 2).read_to_string(&mut text)?,
            _ => bail!("the server answers {line:?}"),
        }
        Ok(text.trim_end().into())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
