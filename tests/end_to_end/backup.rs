//! `backup` and `restore`.

use serde_json::{Value, json};

use crate::harness::*;

fn everything(daemon: &Daemon) -> Vec<Value> {
    let mut records = Vec::new();
    let mut token = String::new();
    loop {
        let mut page =
            daemon.call(&format!("GET /v1/backup?page_size=4&page_token={token}"), "").ok();
        records.append(page["records"].as_array_mut().unwrap());
        token = page["next_page_token"].as_str().unwrap().into();
        if token.is_empty() {
            records.retain(|record| record["entry"]["kind"] != "restore");
            records.iter_mut().for_each(|record| drop(record["entry"]["revision"].take()));
            records.sort_by_key(|record| record["entry"]["kind"] == "token");
            return records;
        }
    }
}

#[test]
fn every_version_goes_from_sqlite_to_postgres_and_back() {
    let old = Daemon::start(Store::Sqlite);
    let ada = old.token("ada --role user");
    let gone = old.token("gone --role admin");
    old.rankwise("token revoke gone").succeeds();
    (2..=4).for_each(|size| drop(old.put("/v1/machines/m", torus(&[size, size]))));
    old.call("DELETE /v1/machines/m", "").ok();
    old.put("/v1/rule-sets/site", always_bcast(3));
    for line in ["PUT /v1/traffic/erased", "DELETE /v1/traffic/erased", "PUT /v1/traffic/app"] {
        old.call_as(&ada, line, ring_file()).ok();
    }
    assert_eq!(old.rankwise("backup site.backup").succeeds(), "site.backup: 11 versions\n");
    let file = std::fs::read(old.home.path("site.backup")).unwrap();
    let new = Daemon::start(Store::Postgres);

    new.home.write("site.backup", &file);
    assert_eq!(
        new.rankwise("restore site.backup --dry-run").succeeds(),
        "would add 11 versions; 0 there already\n"
    );
    let mut flipped = file.clone();
    flipped[file.len() - 6] ^= 1;
    for (damaged, cause) in [
        (&file[..file.len() - 3], "damaged or cut short"),
        (&flipped, "damaged"),
        (b"text", "no file of"),
    ] {
        new.home.write("damaged", damaged);
        new.rankwise("restore damaged").fails_with(cause);
    }
    assert_eq!(everything(&new), [] as [Value; 0]);
    assert_eq!(
        new.rankwise("restore -").with_input(&file).stdout,
        b"added 11 versions; 0 there already\n"
    );
    assert_eq!(
        new.rankwise("restore site.backup").succeeds(),
        "added 0 versions; 11 there already\n"
    );
    assert_eq!(everything(&new), everything(&old));
    assert_eq!(new.get("/v1/machines/m@2"), old.get("/v1/machines/m@2"));
    assert_eq!(
        new.send("GET /v1/rule-sets/site", &[], "").etag,
        old.send("GET /v1/rule-sets/site", &[], "").etag
    );
    assert_eq!(new.call_as(&ada, "PUT /v1/traffic/app", ring_file()).ok()["version"], 2);
    new.call_as(&gone, "GET /v1/whoami", "").refused(401, "revoked");
    assert!(
        ["added 8 versions", "added 3 versions"]
            .iter()
            .all(|entry| new.rankwise("audit").succeeds().contains(entry))
    );

    let later = new.rankwise("backup -").with_input(b"").stdout;
    assert_eq!(
        old.rankwise("restore -").with_input(&later).stdout,
        b"added 3 versions; 11 there already\n"
    );
    assert_eq!(everything(&new), everything(&old));
}

#[test]
fn a_restore_that_does_not_fit_changes_nothing() {
    let source = Daemon::start(Store::Sqlite);
    let target = Daemon::start(Store::Postgres);
    source.put("/v1/traffic/t", ring_file());
    (0..2).for_each(|_| drop(source.put("/v1/machines/m", small_tree())));
    let records = everything(&source).into_iter().map(|mut record| {
        record["entry"]["revision"] = 1.into();
        record
    });
    let records: Vec<_> = records.collect();
    let restore =
        |records: Value| target.call("POST /v1/restores", json!({"records": records}).to_string());
    restore(json!([records[0], records[2]])).refused(412, "lacks the version before machine m@2");
    let mut wrong = records[1].clone();
    wrong["stored"] = "AAAA".into();
    restore(json!([records[0], wrong])).refused(400, "record 1");

    target.put("/v1/machines/m", torus(&[2]));
    source.rankwise("backup b").succeeds();
    target
        .rankwise("restore")
        .arg(source.home.path("b"))
        .fails_with("the store has another machine m@1");
    assert_eq!(everything(&target).len(), 1);
}

#[test]
fn a_backup_beside_deletions_has_the_deletion_of_all_that_it_lacks() {
    let daemon = Daemon::start(Store::Postgres);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for line in ["PUT /v1/traffic/ada:t", "DELETE /v1/traffic/ada:t"].repeat(150) {
                daemon.call(line, ring_file()).ok();
            }
        });
        let mut after = 0;
        while !writer.is_finished() {
            let page = daemon.call(&format!("GET /v1/backup?page_token={after}"), "").ok();
            let Some(last) = page["records"].as_array().unwrap().last() else { continue };
            let is_whole = last["entry"]["version"]["deleted"] == true || last["stored"] != "";
            assert!(is_whole || page["next_page_token"] != "", "{last}");
            after = last["entry"]["version"]["version"].as_u64().unwrap() - 1;
        }
    });
}

#[test]
#[ignore = "slow"]
fn a_token_and_its_revocation_are_restored_in_one_write() {
    let old = Daemon::start(Store::Postgres);
    let new = Daemon::start(Store::Postgres);
    old.token("gone --role admin");
    // More than a page lies between the two.
    (0..1000).for_each(|_| drop(old.put("/v1/traffic/t", ring_file())));
    old.rankwise("token revoke gone").succeeds();
    old.rankwise("backup b").succeeds();
    new.rankwise("restore").arg(old.home.path("b")).succeeds();
    let transactions =
        "SELECT COUNT(*), COUNT(DISTINCT xmin::text) FROM documents WHERE kind = 'token'";
    assert_eq!(new.sql(transactions).trim(), "2|1");
}
