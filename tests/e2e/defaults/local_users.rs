//! The loopback addresses are for our own user and root, and for those whom the operator names.

use std::{os::unix::process::CommandExt, process::Command};

use crate::rig::*;

const NOBODY: u32 = 65534;

/// Passes the connections to one port on to another. Every user can run the system's Perl.
const FORWARD: &str = r#"
use IO::Socket::INET; use IO::Select;
my $listener = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ARGV[0]", Listen => 16, ReuseAddr => 1) or die;
my ($ready, %peer) = IO::Select->new($listener);
while (my @all = $ready->can_read) {
  for my $from (@all) {
    if ($from == $listener) {
      my ($in, $out) = (scalar $listener->accept, IO::Socket::INET->new("127.0.0.1:$ARGV[1]"));
      next unless $out;
      @peer{$in, $out} = ($out, $in);
      $ready->add($in, $out);
    } elsif (my $to = $peer{$from}) {
      if (sysread $from, my $data, 65536) { syswrite $to, $data } else { $ready->remove($from, $to); delete @peer{$from, $to}; close $from; close $to }
    }
  }
}"#;

/// Has `$theirs…` lead to the port `name`, through a process of the user `nobody`.
async fn as_another_user(rig: &Rig, name: &str) -> (Process, u16) {
    let port = rig.port(&format!("theirs{name}"));
    let mut command = match rustix::process::geteuid().is_root() {
        true => {
            let mut perl = Command::new("perl");
            perl.uid(NOBODY).gid(NOBODY);
            perl
        }
        // The forwarder must end with the test, which could not signal it.
        false => {
            let mut sudo = Command::new("sudo");
            sudo.args(["-n", "-u", &format!("#{NOBODY}"), "perl", "-e", "alarm 300;"]);
            sudo
        }
    };
    command.current_dir("/").args(["-e", FORWARD, &port.to_string(), &rig.port(name).to_string()]);
    let mut process = Process::spawn(&mut command, &rig.scratch("forward.log"));
    eventually!({
        assert!(
            process.0.try_wait().unwrap().is_none(),
            "this test needs root, or sudo without a password"
        );
        tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok()
    });
    (process, port)
}

#[tokio::test(flavor = "multi_thread")]
async fn another_user_needs_the_operators_leave() {
    let mut rig = Rig::new();
    rig.write("gateway", HTTP_GATEWAY);
    rig.flags = vec![
        format!("--store=sqlite:{}", rig.scratch("store.db").display()),
        format!("--api-address={}", rig.address("api")),
    ];
    rig.start().await;
    let (_api, api) = as_another_user(&rig, "api").await;
    let (_admin, admin) = as_another_user(&rig, "admin").await;
    let (_xds, _) = as_another_user(&rig, "xds").await;
    let get = async |port, path| Request::get(port, path).host("localhost").send().await;
    let listeners = async |rig: &Rig, port| {
        let mut client = xds::Client::open(xds::channel(rig, port).await, "default/gw").await?;
        tonic::Result::<_>::Ok(client.fetch(xds::LISTENERS, &[]).await.len())
    };

    for (own, theirs, path) in [(rig.port("api"), api, "/secrets"), (rig.port("admin"), admin, "/")]
    {
        let refused = get(theirs, path).await;
        assert_eq!((get(own, path).await.status, refused.status), (200, 403));
        assert!(refused.body.contains("--allow-user 65534"), "{}", refused.body);
    }
    assert_eq!(listeners(&rig, "xds").await.unwrap(), 1);
    assert_eq!(
        listeners(&rig, "theirsxds").await.unwrap_err().code(),
        tonic::Code::PermissionDenied
    );
    let health = chancery().args(["health", "--xds-address", &rig.address("theirsxds")]).output();
    assert!(health.unwrap().status.success() && get(admin, "/metrics").await.status == 200);

    rig.kill();
    rig.flags.push("--allow-user=1234,nobody".into());
    rig.start().await;
    assert_eq!([get(api, "/secrets").await.status, get(admin, "/").await.status], [200, 200]);
    assert_eq!(listeners(&rig, "theirsxds").await.unwrap(), 1);
}
