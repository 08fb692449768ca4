import { createHash } from 'node:crypto';
import type { ComponentChildren } from 'preact';
import { renderToString } from 'preact-render-to-string';
import { shown } from './parts';
import { SCRIPT } from './script';
import { STYLE } from './style';

const hashOf = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

/** Even markup that slipped into the page could run nothing and load nothing. */
function policy(live: boolean): string {
  const script = live ? `script-src ${hashOf(SCRIPT)}; connect-src 'self'; ` : '';
  return `default-src 'none'; ${script}style-src ${hashOf(STYLE)}; img-src data:; base-uri 'none'; form-action 'none'`;
}

/** Only a `live` page has a script, which keeps it current. */
export function documentOf(title: string, body: ComponentChildren, { live = false } = {}): string {
  return `<!doctype html>\n${renderToString(
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta http-equiv="Content-Security-Policy" content={policy(live)} />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <title>{shown(title)}</title>
        {/* Or a browser asks the server for one. */}
        <link rel="icon" href="data:," />
        <style dangerouslySetInnerHTML={{ __html: STYLE }} />
      </head>
      <body>
        {live && (
          <p id="stale" class="finding bad" role="alert" hidden>
            <b>The controller does not answer, so this page is out of date.</b>
          </p>
        )}
        <main>{body}</main>
        {live && <script dangerouslySetInnerHTML={{ __html: SCRIPT }} />}
      </body>
    </html>,
  )}`;
}
