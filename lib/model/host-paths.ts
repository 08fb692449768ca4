const SYSTEM_FOLDER = /^\/(bin|boot|dev|etc|lib|lib64|proc|run|sbin|sys|tmp|usr\/(bin|lib)|var\/(lock|log|run))(\/|$)/;

/** Sockets and the system's own folders hold no service's data. */
export const isSystemPath = (path: string): boolean =>
  path === '/' || SYSTEM_FOLDER.test(path) || /\.sock(et)?$/.test(path);
