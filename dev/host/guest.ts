// A Debian machine under qemu's software emulation that joins a local cluster as a client. Its network is closed but
// for the server's RPC port.
import { mkdirSync, statSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { execa } from 'execa';
import { waitFor, type LocalCluster } from '../cluster';
import { freePort } from '../cluster/ports';
import { MARKER } from '../cluster/processes';
import { cleanEnv } from '../toolchain';
import { guestImage } from './image';

export const GUEST = 'guest';
export const GUEST_IMAGE = 'local/busybox:1';
export const GUEST_VOLUME = { name: 'data', path: '/srv/data' };
const BOOT_MS = 6 * 60_000;
const KERNEL_OPTIONS = 'root=/dev/vda rw console=ttyS0 net.ifnames=0 mitigations=off quiet';

const AGENT_CONFIG = `name = "${GUEST}"
data_dir = "/var/lib/nomad"
bind_addr = "127.0.0.1"
disable_update_check = true
leave_on_interrupt = true
advertise { http = "10.0.2.15", rpc = "127.0.0.1", serf = "127.0.0.1" }
ports { rpc = 14647 }
consul {
  address = "unix:///run/no-consul.sock"
  auto_advertise = false
  client_auto_join = false
  server_auto_join = false
}
client {
  enabled = true
  servers = ["127.0.0.1:4647"]
  network_interface = "eth0"
  cpu_total_compute = 4000
  cni_path = "/usr/lib/cni"
  meta { role = "worker", rack = "a" }
  host_volume "${GUEST_VOLUME.name}" { path = "${GUEST_VOLUME.path}" }
  options {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,vault,consul"
    "driver.allowlist" = "raw_exec,docker"
  }
}
plugin "raw_exec" {
  config { enabled = true }
}
plugin "docker" {
  config {
    infra_image = "${GUEST_IMAGE}"
    gc { image = false }
    volumes { enabled = true }
  }
}`;

/** A command that writes a file. */
export const writing = (path: string, content: string): string =>
  `mkdir -p "$(dirname ${path})"; base64 -d >${path} <<'EOF'\n${Buffer.from(content).toString('base64')}\nEOF`;

export class Guest {
  private constructor(
    private readonly cluster: LocalCluster,
    private readonly shellPort: number,
    private readonly program: string,
  ) {}

  /** It ends with the cluster, and nothing that it writes is kept. `program` is a file for `install`. */
  static async join(cluster: LocalCluster, program: string): Promise<Guest> {
    const image = guestImage();
    const dir = join(cluster.dir, GUEST);
    const rpc = cluster.servers[0]?.ports.rpc;
    const guest = new Guest(cluster, await freePort(), program);
    const network = [
      'user,model=virtio-net-pci,restrict=on,ipv6=off',
      `hostfwd=tcp:127.0.0.1:${guest.shellPort}-10.0.2.15:2222`,
      `guestfwd=tcp:10.0.2.100:4647-cmd:socat - TCP:127.0.0.1:${rpc}`,
    ];
    const args = Object.entries({
      // Emulation is cheaper without the wider vector instructions, and with programs at the same addresses each time.
      ...{ cpu: 'Nehalem', append: `${KERNEL_OPTIONS} norandmaps` },
      ...{ accel: 'tcg', m: '3072', smp: '2', display: 'none', monitor: 'none', device: 'virtio-rng-pci' },
      ...{ kernel: join(image, 'kernel'), initrd: join(image, 'initrd'), nic: network.join() },
      drive: `file=${join(image, 'disk')},format=raw,if=virtio,snapshot=on`,
      serial: `file:${join(dir, 'console.log')}`,
    }).flatMap(([flag, value]) => [`-${flag}`, value]);
    args.push('-drive', `file=${program},format=raw,if=virtio,readonly=on`);
    mkdirSync(dir);
    const env = { ...cleanEnv(), [MARKER]: dir, TMPDIR: dir };
    // Not detached: Linux shares the processors out by session first, and only then by niceness.
    execa('qemu-system-x86_64', args, {
      env,
      extendEnv: false,
      stdio: ['ignore', 'ignore', 'inherit'],
      reject: false,
    }).unref();

    await waitFor('the guest to boot', () => guest.run('docker info'), BOOT_MS);
    await guest.run(
      `docker import --change 'CMD ["/bin/sleep", "31536000"]' /srv/busybox.tar ${GUEST_IMAGE}`,
      `mkdir ${GUEST_VOLUME.path}`,
      writing('/etc/nomad.d/agent.hcl', AGENT_CONFIG),
      writing('/etc/systemd/system/relay.socket.d/port.conf', `[Socket]\nListenStream=127.0.0.1:${rpc}\n`),
      // Each task is several more processes of Nomad, which would spend much of their start collecting garbage.
      writing('/etc/systemd/system/nomad.service.d/gc.conf', '[Service]\nEnvironment=GOGC=400\n'),
      'systemctl daemon-reload && systemctl start relay.socket nomad',
    );
    await guest.untilReady();
    return guest;
  }

  /** Runs commands as root, and gives their output. It throws if one fails. */
  async run(...commands: string[]): Promise<string> {
    const socket = connect(this.shellPort, '127.0.0.1');
    socket.setTimeout(BOOT_MS / 3, () => socket.destroy(new Error('the guest does not answer')));
    socket.write(`(\nset -e\n${commands.join('\n')}\n) </dev/null; echo "exit $?"; exit\n`);
    const output = await text(socket);
    if (!output.endsWith('exit 0\n')) throw new Error(`In the guest, ${commands.join('; ').slice(0, 200)}: ${output}`);
    return output.slice(0, -'exit 0\n'.length).trim();
  }

  /** The program comes as a second disk, since the shell would take minutes over it. */
  async install(path: string): Promise<void> {
    await this.run(`head -c ${statSync(this.program).size} /dev/vdb >${path}`, `chmod +x ${path}`);
  }

  bootId(): Promise<string> {
    return this.run('cat /proc/sys/kernel/random/boot_id');
  }

  async untilReady(): Promise<void> {
    const ready = async (): Promise<boolean> => {
      const { ID, Status } = (await this.cluster.nodes()).find(({ Name }) => Name === GUEST) ?? {};
      await this.cluster.api(`/v1/client/metadata?node_id=${ID}`);
      const { Drivers } = await this.cluster.api<{ Drivers: { docker?: { Healthy: boolean } } }>(`/v1/node/${ID}`);
      return Status === 'ready' && Boolean(Drivers.docker?.Healthy);
    };
    await waitFor('the guest to be a ready client with Docker', ready, BOOT_MS);
  }
}
