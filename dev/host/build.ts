// Builds the guest's image ahead of the tests that need it.
import { guestImage } from './image';

guestImage();
