//! What `deploy` builds and describes.

use crate::harness::*;

#[test]
fn the_debian_package_does_the_main_job_outside_the_checkout() {
    let home = Home::new();
    let mut build = home.command(in_project("deploy/debian/build"));
    build.arg("--programs").arg(program("rankwise").parent().unwrap()).args(["--output", "."]);
    let package = build.env("DPKG_DEB_COMPRESSOR_TYPE", "none").succeeds();
    home.command("dpkg-deb").args(["--extract", package.trim(), "root"]).succeeds();
    assert!(
        home.command("dpkg-deb")
            .args(["--field", package.trim(), "Depends"])
            .succeeds()
            .contains("libc6")
    );
    for file in [
        "doc/rankwise/copyright",
        "man/man1/rankwise.1.gz",
        "man/man1/rankwise-token-create.1.gz",
        "man/man1/rankwised.1.gz",
        "bash-completion/completions/rankwise",
        "zsh/vendor-completions/_rankwised",
        "fish/vendor_completions.d/rankwise.fish",
    ] {
        assert!(
            home.path("root/usr/share").join(file).metadata().is_ok_and(|file| file.len() > 100),
            "{file}"
        );
    }

    let unit = home
        .read("root/lib/systemd/system/rankwised.service")
        .replace("/usr/bin/", &format!("{}/", home.path("root/usr/bin").display()));
    home.write("rankwised.service", unit);
    home.command("systemd-analyze").args(["verify", "--man=no", "./rankwised.service"]).succeeds();
    home.command("systemd-analyze")
        .args(["security", "--offline=true", "--threshold=15", "./rankwised.service"])
        .succeeds();

    // Every setting that the packaged files show must be one that the programs take.
    let uncommented = |path: &str| {
        home.read(path)
            .lines()
            .map(|line| {
                format!(
                    "{}\n",
                    line.strip_prefix('#')
                        .filter(|rest| rest.starts_with(char::is_alphabetic))
                        .unwrap_or(line)
                )
            })
            .collect::<String>()
    };
    home.write("all.toml", uncommented("root/etc/rankwise/rankwised.toml"));
    home.command("root/usr/bin/rankwised")
        .args(["--config", "all.toml"])
        .fails_with("cannot read the certificate");
    home.write("all.toml", uncommented("root/etc/rankwise/client.toml"));
    home.command("root/usr/bin/rankwise")
        .arg("whoami")
        .env("RANKWISE_CONFIG", "all.toml")
        .fails_with("cannot read /etc/rankwise/ca.pem");

    let script =
        "rankwised --config root/etc/rankwise/rankwised.toml --listen 127.0.0.1:0 --database-url sqlite://store.db \
            --admin-token-file token --examples >log 2>&1 &
        trap 'kill $!' EXIT
        until grep -q listening log; do kill -0 $!; sleep 0.1; done
        rankwise place --server $(sed -n 's/.*listening on //p' log) --machine fat-tree --traffic droplets";
    let mut job = home.command("bash");
    job.args(["-ec", script])
        .env("PATH", format!("{}:/usr/bin:/bin", home.path("root/usr/bin").display()));
    assert_eq!(
        job.env("RANKWISE_CONFIG", "root/etc/rankwise/client.toml").succeeds().lines().count(),
        128
    );
}
