// One HTML file for a plan, a report or the controller. It has no script, and loads nothing.
export { checkPage } from './check-page';
export { controllerPage } from './controller-page';
export { planPage } from './plan-page';
export { reportPage } from './report-page';
export { Timeline } from './timeline';
