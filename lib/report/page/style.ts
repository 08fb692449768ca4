// The page's policy allows this text by its hash, and no `style` attribute. So what is drawn is placed by SVG.
export const STYLE = `
:root {
  color-scheme: light dark;
  --page: #fff; --panel: #f4f6f8; --text: #1b2229; --faint: #58636e; --line: #dde2e7;
  --good: #17703a; --caution: #875a00; --bad: #bf2020; --busy: #0b62b0;
  --prepare: #aab4be; --drain: #2a78c2; --settle: #94cdf0; --job: #8350c4; --reboot: #eda12b; --return: #2aa381;
  --perhaps: #f2aca8; --undo: #d6499b;
  --label: 15rem; --note: 14.5rem;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #12161b; --panel: #1c232b; --text: #e3e8ed; --faint: #9ba7b3; --line: #2f3944;
    --good: #5fcf86; --caution: #e8b64c; --bad: #ff8078; --busy: #6cb6f5;
    --prepare: #66727e; --drain: #3583d0; --settle: #a3d4f2; --job: #a87ce6; --perhaps: #8a4744;
  }
}
* { box-sizing: border-box; }
body {
  max-width: 78rem; margin: 0 auto; padding: 1.25rem 1.5rem 2rem; background: var(--page); color: var(--text);
  font: 15px/1.45 system-ui, sans-serif; font-variant-numeric: tabular-nums; overflow-wrap: anywhere;
}
h1, h2, h3 { margin: 1.4rem 0 .4rem; font-size: 1rem; line-height: 1.25; }
h1 { margin-top: 0; font-size: 1.5rem; }
header > * { margin-top: 0; }
table + article { margin-top: 1.5rem; }
h2 { font-size: 1.15rem; }
p { margin: .35rem 0; }
time { white-space: nowrap; }
a { color: var(--busy); }
article + article { margin-top: 1.5rem; padding-top: 1rem; border-top: 2px solid var(--line); }
code, pre { font: .87rem/1.4 ui-monospace, monospace; }
code { padding: .05rem .25rem; border-radius: 3px; background: var(--line); user-select: all; }
pre { margin: .35rem 0; padding: .5rem .75rem; border-radius: 4px; background: var(--panel); white-space: pre-wrap; }
table { width: 100%; margin: .5rem 0; border-collapse: collapse; }
th, td { padding: .25rem 1rem .25rem 0; border-bottom: 1px solid var(--line); text-align: left; vertical-align: top; }
th, td { overflow-wrap: break-word; }
td { max-width: 40vw; }
th { color: var(--faint); font-weight: normal; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .1rem 1rem; margin: .6rem 0; }
dt, .faint { color: var(--faint); }
dd { margin: 0; }
summary { cursor: pointer; }
summary:hover { background: color-mix(in srgb, var(--faint) 12%, transparent); }
:focus-visible { outline: 2px solid var(--busy); outline-offset: -1px; }
.good { color: var(--good); } .caution { color: var(--caution); } .bad { color: var(--bad); } .busy { color: var(--busy); }
.verdict { font-size: 1.1rem; font-weight: 600; }
.fold { margin: .5rem 0; }
.finding { margin: .5rem 0; padding: .2rem .75rem; border-left: 4px solid; background: var(--panel); }
.finding p { color: var(--text); white-space: pre-line; }
.finding.bad b { color: var(--bad); } .finding.caution b { color: var(--caution); } .finding.busy b { color: var(--busy); }
#stale { position: sticky; top: 0; z-index: 1; padding: .5rem .75rem; }
.absent { display: block; margin: .25rem 1rem; }

.legend { display: flex; flex-wrap: wrap; gap: 0 1.1rem; color: var(--faint); font-size: .87rem; }
.legend svg { width: .75rem; height: .75rem; margin-right: .35rem; vertical-align: -.05rem; }
.rows { position: relative; margin: .25rem 0; }
.rows > :not(.grid) { position: relative; }
.grid { position: absolute; top: 1.5rem; left: var(--label); width: calc(100% - var(--label) - var(--note)); height: calc(100% - 1.5rem); }
.grid line { stroke: var(--line); }
.row { display: grid; grid-template-columns: var(--label) minmax(0, 1fr) var(--note); align-items: center; min-height: 1.5rem; }
.row > :first-child { padding: .1rem .75rem .1rem 1rem; line-height: 1.25; }
.row > :last-child { padding-left: 1.25rem; font-size: .87rem; }
.row > svg { width: 100%; height: .95rem; overflow: visible; }
.row > svg.copies { height: 2.1rem; margin: .3rem 0; }
.row > svg.progress { height: 6rem; margin: .3rem 0; }
summary.row { list-style: none; }
summary.row::-webkit-details-marker { display: none; }
summary.row::before { content: ''; position: absolute; left: .2rem; border: .28rem solid transparent; border-left: .4rem solid var(--faint); border-right: 0; }
[open] > summary.row::before { rotate: 90deg; }
.axis { color: var(--faint); font-size: .8rem; }
.axis text { fill: currentColor; text-anchor: middle; }
.detail { margin: .1rem 0 .5rem 1rem; padding: .25rem .75rem; background: var(--panel); border-radius: 4px; }
.detail pre { background: var(--page); }
details > .rows { margin-bottom: .6rem; background: var(--panel); box-shadow: inset 2px 0 var(--line); }
details > .rows details > .rows { background: var(--page); }
rect, path { fill: currentColor; vector-effect: non-scaling-stroke; }
.prepare { color: var(--prepare); } .drain { color: var(--drain); } .settle { color: var(--settle); }
.job { color: var(--job); } .reboot { color: var(--reboot); } .return { color: var(--return); }
.perhaps { color: var(--perhaps); } .undo { color: var(--undo); } .cut { color: var(--line); }
.hand { color: var(--text); } .row .hand { stroke: currentColor; stroke-width: 3; }
.wanted { fill: none; stroke: var(--text); stroke-dasharray: 3 3; }
.edge { fill: none; stroke: var(--page); }

@media (min-width: 62rem) {
  main:has(.long) { --label: 25rem; }
  .long { font-size: .87rem; }
}
@media (max-width: 62rem) {
  :root { --label: 14rem; --note: 10rem; }
  .axis text:nth-child(even) { display: none; }
}
@media (max-width: 44rem) {
  body { padding: .75rem; font-size: 14px; }
  dl { grid-template-columns: fit-content(6rem) minmax(0, 1fr); }
  dt { overflow-wrap: normal; }
  .row { display: flex; flex-wrap: wrap; gap: .1rem .75rem; justify-content: space-between; padding: .25rem 1rem; }
  .row > :first-child, .row > :last-child { padding: 0; }
  .row > svg { order: 1; height: .7rem; }
  .row > svg:empty, .grid line { display: none; }
  .grid { left: 1rem; width: calc(100% - 2rem); opacity: .5; }
  .rows > :not(.grid) { border-bottom: 1px solid var(--line); }
  summary.row::before { top: .55rem; }
  .detail { margin-left: 0; }
  thead { display: none; }
  table, tbody, tr { display: block; }
  tr { padding: .35rem 0; border-bottom: 1px solid var(--line); }
  td { max-width: none; display: grid; grid-template-columns: 6rem minmax(0, 1fr); padding: 0; border: 0; }
  td::before { content: attr(data-head); color: var(--faint); }
  td:empty { display: none; }
}
`;
