use std::process::Command;

use serde_json::{Value, json};

use super::{Home, Run, Running, try_send, wait_until};

/// A headless browser, driven through WebDriver. It can reach only 127.0.0.1.
pub(crate) struct Chromium {
    address: String,
    session: String,
    _driver: Running,
    pub(crate) home: Home,
}

impl Chromium {
    pub(crate) const TAB: &str = "\u{e004}";
    pub(crate) const ENTER: &str = "\u{e007}";

    pub(crate) fn start() -> Self {
        let home = Home::new();
        let mut address = String::new();
        let log = std::fs::File::create(home.path("log")).unwrap();
        let driver = Running(
            home.command("chromedriver")
                .arg("--port=0")
                .stdout(log)
                .spawn()
                .expect("tests/run installs it"),
        );
        wait_until("the driver listens", || {
            let port = home
                .read("log")
                .split_once("successfully on port ")
                .and_then(|(_, rest)| Some(rest.split_once('.')?.0.to_owned()));
            port.map(|port| address = format!("127.0.0.1:{port}")).is_some()
        });
        let quiet = "--headless --disable-gpu --disable-quic --no-first-run \
            --disable-background-networking --disable-component-update --disable-sync \
            --no-proxy-server";
        let mut arguments: Vec<_> = quiet
            .split(' ')
            .chain(["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"])
            .collect();
        arguments.extend(
            (Command::new("id").arg("-u").succeeds().trim() == "0").then_some("--no-sandbox"),
        );
        let options =
            json!({"args": arguments, "prefs": {"download.default_directory": home.path("")}});
        let wanted = json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "ALL"}}}});
        let started =
            try_send(&address, "POST /session", &[], wanted.to_string().as_bytes()).unwrap().ok();
        let browser = Self {
            session: started["value"]["sessionId"].as_str().unwrap().into(),
            address,
            _driver: driver,
            home,
        };
        browser.resize(1280);
        browser
    }

    #[track_caller]
    fn post(&self, command: &str, body: Value) -> Value {
        let line = format!("POST /session/{}/{command}", self.session);
        try_send(&self.address, &line, &[], body.to_string().as_bytes()).unwrap().ok()["value"]
            .take()
    }

    pub(crate) fn resize(&self, width: u32) {
        let screen =
            json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.post(
            "goog/cdp/execute",
            json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": screen}),
        );
    }

    pub(crate) fn open(&self, url: &str) {
        self.post("url", json!({"url": url}));
    }

    /// The value of an expression in the page.
    #[track_caller]
    pub(crate) fn value(&self, expression: &str) -> Value {
        self.post("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    pub(crate) fn text(&self) -> String {
        self.value("document.body.innerText").as_str().unwrap().into()
    }

    pub(crate) fn count(&self, selector: &str) -> u64 {
        self.value(&format!("document.querySelectorAll({}).length", json!(selector)))
            .as_u64()
            .unwrap()
    }

    pub(crate) fn wait_for(&self, text: &str) {
        wait_until(&format!("the page says {text:?}"), || self.text().contains(text));
    }

    pub(crate) fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.post(
            "actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": strokes.collect::<Value>()}]}),
        );
    }

    /// Presses Tab until the element with this name or text has the focus.
    #[track_caller]
    pub(crate) fn tab_to(&self, name: &str) {
        let has_focus = |_| {
            self.press(Self::TAB);
            self.value("document.activeElement.name || document.activeElement.innerText") == name
        };
        assert!((0..80).any(has_focus), "the keyboard does not reach {name}");
    }

    /// Types into a field or follows a link by keyboard, and waits for a text.
    #[track_caller]
    pub(crate) fn enter(&self, name: &str, typed: &str, then: &str) {
        self.tab_to(name);
        self.press(&format!("{typed}{}", Self::ENTER));
        self.wait_for(then);
    }

    /// Clicks the link or button with this text, and waits for the next page.
    #[track_caller]
    pub(crate) fn follow(&self, text: &str) {
        let wanted = json!({"using": "xpath", "value": format!("//main//*[self::a or self::button][. = {text:?}]")});
        let found = self.post("element", wanted);
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.value("window.isOld = true");
        self.post(&format!("element/{id}/click"), json!({}));
        wait_until("the next page is there", || {
            self.value("!window.isOld && document.readyState == 'complete'") == true
        });
    }

    /// Sets the form field with this name.
    #[track_caller]
    pub(crate) fn fill(&self, name: &str, value: &str) {
        self.value(&format!("{}.value = {}", field(name), json!(value)));
    }

    #[track_caller]
    pub(crate) fn filled(&self, name: &str) -> Value {
        self.value(&format!("{}.value", field(name)))
    }

    /// What the console has had since the last call, such as a blocked or failed request.
    pub(crate) fn complaints(&self) -> Vec<Value> {
        self.post("se/log", json!({"type": "browser"})).as_array().unwrap().clone()
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        let _ = try_send(&self.address, &format!("DELETE /session/{}", self.session), &[], b"");
    }
}

fn field(name: &str) -> String {
    format!("document.querySelector('[name={name}]:not([type=hidden])')")
}
