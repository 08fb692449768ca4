// What keeps the controller's page current. It fetches the page again, and changes only what differs.
import { IDIOMORPH } from './idiomorph';

export const REFRESH_MS = 5000;
const PATIENCE_MS = 20_000;
/** So that the request's line stays within what servers and proxies take. */
const MOST_OPENED = 100;

export const SCRIPT = `${IDIOMORPH};
{
  const all = (root, selector) => [...root.querySelectorAll(selector)];
  const policyOf = (page) => page.querySelector('meta[http-equiv]').content;
  const inSight = () => all(document, 'details[id][open]:not(details:not([open]) *)').map(({ id }) => id);
  // The server may open a row once, as when its node fails. From then on that is up to the reader.
  const offered = new Set(all(document, 'details[open]').map(({ id }) => id));
  let timer;
  let latest = 0;

  const show = (next) => {
    if (policyOf(next) !== policyOf(document)) return location.reload();
    for (const fold of all(next, 'details[id]')) {
      const isNews = fold.open && !offered.has(fold.id);
      if (fold.open) offered.add(fold.id);
      fold.open = isNews || (document.getElementById(fold.id)?.open ?? fold.open);
    }
    for (const id of inSight()) {
      let fold = next.getElementById(id);
      for (; fold; fold = fold.parentElement.closest('details')) fold.open = true;
    }
    document.title = next.title;
    Idiomorph.morph(document.querySelector('main'), next.querySelector('main'));
  };

  const refresh = async () => {
    clearTimeout(timer);
    const turn = ++latest;
    const query = new URLSearchParams({ open: inSight().slice(-${MOST_OPENED}) });
    const next = await fetch('?' + query, { signal: AbortSignal.timeout(${PATIENCE_MS}) })
      .then(async (answer) => new DOMParser().parseFromString(await answer.text(), 'text/html'))
      .catch(() => undefined);
    if (turn !== latest) return;
    timer = setTimeout(refresh, ${REFRESH_MS});
    const isOurs = Boolean(next?.getElementById('stale'));
    document.getElementById('stale').hidden = isOurs;
    if (isOurs) show(next);
  };

  timer = setTimeout(refresh, ${REFRESH_MS});
  addEventListener('toggle', ({ target }) => {
    offered.add(target.id);
    if (target.open && target.querySelector(':scope > .absent')) refresh();
  }, true);
  addEventListener('visibilitychange', () => document.hidden || refresh());
}`;
