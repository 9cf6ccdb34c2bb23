/** Every value is a constant, since a replay may be on another machine. */

export const EOL = "\n";
export const devNull = "/dev/null";
export const constants = { signals: {}, errno: {}, priority: {} };
export const arch = (): string => "wasm32";
export const machine = arch;
export const platform = (): string => "linux";
export const type = (): string => "Linux";
export const release = (): string => "0.0.0";
export const version = (): string => "Stepwell";
export const endianness = (): string => "LE";
export const hostname = (): string => "localhost";
export const homedir = (): string => "/";
export const tmpdir = (): string => "/tmp";
export const availableParallelism = (): number => 1;
export const cpus = (): object[] => [];
export const networkInterfaces = (): object => ({});

export default {
  ...{ EOL, devNull, constants, arch, machine, platform, type, release, version, endianness },
  ...{ hostname, homedir, tmpdir, availableParallelism, cpus, networkInterfaces },
};
