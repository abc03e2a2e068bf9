//! A headless Chromium, driven over its debugging pipe.

use std::{
    io::{BufRead, BufReader, Write},
    process::ChildStdout,
};

use super::*;

pub struct Browser {
    process: Process,
    answers: BufReader<ChildStdout>,
    session: Value,
    calls: u64,
    /// All that it has reported unasked.
    pub events: Vec<Value>,
}

impl Browser {
    pub fn open(rig: &Rig, url: &str) -> Self {
        // It reads from descriptor 3, and writes to 4.
        let mut command = Command::new("sh");
        command.args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >&2"#, "sh"]).arg(tool("chromium"));
        command.args([
            "--headless",
            "--remote-debugging-pipe",
            "--disable-gpu",
            "--no-first-run",
            "--window-size=1280,1000",
        ]);
        command.args([
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-quic",
        ]);
        command.args([
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--disable-dev-shm-usage",
        ]);
        command.arg(format!("--user-data-dir={}", rig.scratch("browser").display()));
        // It will not start its sandbox as root.
        command.args(rustix::process::getuid().is_root().then_some("--no-sandbox"));
        let log = fs::File::create(rig.scratch("browser.log")).unwrap();
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut this = Self {
            process: Process(child),
            answers,
            session: Value::Null,
            calls: 0,
            events: Vec::new(),
        };

        let target =
            this.call("Target.createTarget", json!({ "url": "about:blank" }))["targetId"].take();
        this.session = this.call("Target.attachToTarget", json!({ "targetId": target, "flatten": true }))["sessionId"].take();
        for domain in ["Runtime", "Log", "Network"] {
            this.call(&format!("{domain}.enable"), json!({}));
        }
        this.call("Page.navigate", json!({ "url": url }));
        this
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut call = json!({ "id": self.calls, "method": method, "params": params });
        if !self.session.is_null() {
            call["sessionId"] = self.session.clone();
        }
        write!(self.process.0.stdin.as_mut().unwrap(), "{call}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium has exited");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.calls {
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        self.call("Runtime.evaluate", json!({ "expression": expression, "returnByValue": true }))["result"]["value"].take()
    }

    /// What a reader sees of an element.
    pub fn text(&mut self, selector: &str) -> String {
        self.evaluate(&format!("document.querySelector({selector:?})?.innerText"))
            .as_str()
            .unwrap_or("")
            .into()
    }

    pub fn count(&mut self, selector: &str) -> u64 {
        self.evaluate(&format!("document.querySelectorAll({selector:?}).length")).as_u64().unwrap()
    }

    pub fn type_into(&mut self, field: &str, text: &str) {
        self.evaluate(&format!(
            "{{ const it = document.querySelector('[name={field}]'); it.focus(); it.select(); }}"
        ));
        self.call("Input.insertText", json!({ "text": text }));
    }

    pub fn press_enter(&mut self) {
        self.call(
            "Input.dispatchKeyEvent",
            json!({ "type": "keyDown", "key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13 }),
        );
    }
}
